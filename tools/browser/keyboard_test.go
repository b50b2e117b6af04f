package browser

import (
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
)

func TestEnterTakesTheFocusToTheDetailsAndEscapeBringsItBack(t *testing.T) {
	p := open(t)
	p.do(chromedp.Focus(chromedp.CSS(".finding a.link")))
	p.press(kb.Enter)
	p.hasFocus("#detail")
	p.press(kb.Escape)
	p.hasFocus(".finding a.link")

	const name, pair = `#map a[data-key="rows gpu0002"]`, `#detail a[data-key="gpu0002 gpu0003"]`
	p.do(chromedp.Focus(chromedp.CSS("select[name=kind]")))
	p.press(kb.Tab, kb.ArrowDown, kb.ArrowLeft, kb.ArrowLeft)
	p.hasFocus(name)
	p.press(kb.Enter)
	p.hasFocus("#detail")
	p.shows("#detail", "from gpu0002")
	p.press(kb.Tab, kb.Tab) // past Close
	p.hasFocus(pair)
	p.press(kb.Enter)
	p.shows("#detail", "gpu0002 → gpu0003", "down since")
	p.hasFocus("#detail")

	p.press(kb.Escape)
	p.hasFocus(pair)
	p.press(kb.Escape)
	p.hasFocus(name)
	p.press(kb.Tab) // the whole map is one stop
	p.hasFocus("#detail .pairs a")
	p.behaved()
}

func TestTheFocusStaysOnTheMapWhileItZooms(t *testing.T) {
	p := openThousand(t)
	p.do(chromedp.Focus(chromedp.CSS("#map td a.down")))
	p.press(kb.Enter)
	p.shows("#map .trail", "from rack001 to rack001")
	p.hasFocus("#map td a.down")
	p.do(chromedp.Focus(chromedp.CSS("#map .trail a")))
	p.press(kb.Enter)
	p.hasFocus(`#map td a[aria-label^="rack001 → rack001"]`)
	p.behaved()
}
