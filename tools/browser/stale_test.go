package browser

import (
	"syscall"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
)

// openPastLink shows the past outage and one of its links. That view is refreshed only every 30 s.
func openPastLink(t *testing.T) *tab {
	p := startWithOutage(t)
	p.visit(window(-time.Hour, time.Hour))
	p.click(".finding a.link")
	p.shows("#detail h3", "down in this window")
	return p
}

// holdRefreshes keeps the page's later questions from being answered or failing.
func (p *tab) holdRefreshes() {
	p.value(`window.fetch = (real => (url, options) =>
		/ui\/(view|pair)/.test(url) ? new Promise(() => {}) : real(url, options))(fetch)`)
}

func TestThePageIsStaleBeforeItsNextRefreshWhenTheDaemonDies(t *testing.T) {
	p := openPastLink(t)
	p.holdRefreshes()
	p.must(p.server.Kill())
	p.shows("#stale", "Not live: the daemon does not answer")
	p.await("document.title", "Not live")
	p.shows(".finding", pastFinding)
	p.shows("#detail", "Not live", "down in this window", "retry_exceeded")
	p.await(element("#detail .span-down")+" !== null", "true")
}

func TestAnAnswerKeepsItsOwnLabelWhenTheNextQuestionFails(t *testing.T) {
	p := openPastLink(t)
	label := fromOutage(-time.Hour, time.DateTime)
	p.must(p.server.Kill())
	p.shows("#stale", "Not live")

	p.do(chromedp.Focus(chromedp.CSS("select[name=rail]")))
	p.press(kb.End)
	p.await(parameter("rail"), "rail1")
	p.shows("#stale", "still the earlier answer", label)
	p.await(element("select[name=rail]")+".selectedOptions[0].text", "all")

	p.click("#quick a[data-key=now]")
	p.await(parameter("since"), "null")
	p.shows("#subject", label)
	p.lacks("#quick [aria-current]")
	p.shows(".finding", pastFinding)
	p.shows("#detail", fromOutage(-5*time.Minute, time.DateTime), "down in this window")
	p.photograph("stale-past")
}

func TestAHungDaemonMakesThePageStaleUntilItRunsAgain(t *testing.T) {
	p := openPastLink(t)
	p.must(p.server.Signal(syscall.SIGSTOP))
	p.click("#quick a[data-key=now]")
	p.shows("#stale", "the daemon does not answer", "still the earlier answer")
	p.shows("#subject", fromOutage(-time.Hour, time.DateTime))

	p.must(p.server.Signal(syscall.SIGCONT))
	p.shows("#pulse", "Live")
	p.shows(".finding", "gpu0003 rail1 is down")
	p.shows("#detail h3", "up since")
}
