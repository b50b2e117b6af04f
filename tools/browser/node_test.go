package browser

import (
	"testing"

	"github.com/chromedp/cdproto/input"
	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
)

func openThousand(t *testing.T) *tab {
	p := open(t, "-nodes", "1000", "-group", "16")
	p.shows("#map", "rack001")
	return p
}

// search presses the slash and types. The driver's own key press types a slash even if the page prevents that.
func (p *tab) search(text string) {
	p.t.Helper()
	slash := input.DispatchKeyEventParams{Type: "keyDown", Key: "/", Text: "/"}
	_, err := chromedp.Call(p.ctx, input.DispatchKeyEvent, slash)
	p.must(err)
	p.press(text)
}

func TestSearchFindsOneNodeAmongAThousand(t *testing.T) {
	p := openThousand(t)
	p.search("PU073")
	p.shows("#matches", "gpu0730", "gpu0737", "and 2 others")
	p.photograph("1000-nodes-search")
	p.press(kb.ArrowDown, kb.ArrowDown, kb.Enter)
	p.shows("#detail h2", "gpu0731")
	p.shows("#detail", "from gpu0731", "to gpu0731")
	p.lacks("#matches a")
	p.hasFocus("#detail")

	p.search("2001:db8:1::3" + kb.Enter)
	p.shows("#detail h2", "gpu0003")
	p.search("login9" + kb.Enter)
	p.shows("#detail", "login9", "No node has this name")
	p.behaved()
}

func TestAFindingLeadsToItsRowsAndItsNodeInBothDirections(t *testing.T) {
	p := openThousand(t)
	p.click(".finding a.rows")
	p.shows("#map .trail", "from rack001 to all nodes")
	p.shows("#map tbody th [aria-current]", "gpu0003")
	p.shows("#detail", "gpu0003", "rack001", "rank 1 is the worst of 2,000 ports")
	p.shows("#detail .ports tbody tr", "rail1 mlx5_1\t1\t", "finding: down")
	p.photograph("1000-nodes-node")

	// The first of these pairs is probed only towards the node.
	p.click(`#detail .peers td:nth-child(2):empty + td a.down`)
	p.shows("#detail", "→ gpu0003", "down since", "no probe is known to run the other way")
	p.lacks("#detail a[data-key=reverse]")
	p.click("#detail a[data-key=close]")
	p.click(`#detail .peers td:nth-child(2) a.down`)
	p.shows("#detail", "gpu0003 → ", "down since")
	p.behaved()
}

func TestADeadDaemonIsNotFoldedAwayWithTheCPUFindings(t *testing.T) {
	p := openThousand(t)
	p.shows("#findings > .findings", "the daemon on gpu1000")
	p.shows("#findings summary", "3 more findings", "is short of CPU")
	p.click("#findings > .findings .edge-not-measured a.rows")
	p.shows("#detail", "gpu1000", "It gives no report", "not measured")
	p.behaved()
}
