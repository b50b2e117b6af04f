package browser

import (
	"fmt"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
)

const focused = `document.activeElement.getAttribute("aria-label")`

func TestFindingsComeFirstAndAClickLeadsToALink(t *testing.T) {
	p := open(t)
	p.shows("main > :first-child .finding", "gpu0003 rail1 is down", "retry_exceeded", "since", "rdmaprobed ")
	p.photograph("4-nodes")

	p.click(`#map a[data-key="gpu0002 gpu0003"]`)
	p.shows("#detail", "gpu0002 → gpu0003", "rail1 → rail1, small: down since", "no acknowledgement from gpu0003")
	p.shows("#detail .episodes", "goes on")
	p.await(`document.querySelectorAll("#detail .failure").length > 0`, "true")
	p.photograph("4-nodes-outage") // docs/images/page.png
	p.click(`#detail a[data-key="rail0 small"]`)
	p.shows("#detail", "150 in 30 s")
	p.await(`[...document.querySelectorAll("#detail rect title")]
		.reduce((sum, e) => sum + parseInt(e.textContent), 0) + "."`, "150.")
	p.photograph("4-nodes-link")

	p.do(chromedp.Focus(chromedp.CSS("select[name=rail]")), chromedp.KeyEvent(kb.ArrowDown))
	p.shows("#map .trail", "48 links")
	p.await(`document.querySelector("#map .down")`, "null")
	for scheme, want := range map[string]string{"light": "true", "dark": "false"} {
		p.useScheme(scheme)
		p.await(`getComputedStyle(document.body).backgroundColor.match(/\d+/)[0] > 128`, want)
	}
	p.behaved()
}

func TestANodeNamedScriptIsText(t *testing.T) {
	p := open(t, "-name", "<script>")
	p.shows(".finding h2", "<script> rail1 is down")
	p.shows("#map tbody th", "<script>")
	p.click(`#map a[data-key="gpu0001 <script>"]`)
	p.shows("#detail", "→ <script>", "no acknowledgement from <script>")
	p.await(`document.querySelector("body script")`, "null")
	p.behaved()
}

func TestADeadCableIsDrawnAmongItsSwitchesWhoseNamesAreText(t *testing.T) {
	p := open(t, "-nodes", "32", "-group", "6", "-spines", "3", "-name", "<script>")
	p.shows(".finding h2", "cable <script> to-r0leaf1 <-> r0leaf1", "is down")
	p.await(`document.querySelector(".wiring text").textContent`, "<script>")
	p.await(`[...document.querySelectorAll(".wiring .faulty")].map((e) => e.textContent.slice(0, 25)).join()`, "cable <script> to-r0leaf1")
	p.await(`document.querySelector("body script")`, "null")
	p.photograph("cable")
	p.behaved()
}

func TestAThousandNodesFoldAndOpenDownToALink(t *testing.T) {
	p := open(t, "-nodes", "1000", "-group", "16")
	p.shows("#findings", "gpu0003 rail1 is down", "loses packets", "is slow", "the daemon on gpu1000")
	p.shows("#map", "rack001", "1 silent")
	p.photograph("1000-nodes")

	p.click("#map td a.down")
	p.shows("#map .trail", "from rack001 to rack001")
	p.shows("#map tbody th", "gpu0003")
	p.click("#map td a.down")
	p.shows("#detail", "gpu0003 → ", "rail1 → rail1, small: down since")
	p.photograph("1000-nodes-link")
	p.click("#map .trail a")
	p.shows("#map tbody th", "rack001")
	p.behaved()
}

func TestThePageIsLiveKeepsTheKeyboardsPlaceAndSaysWhenItIsStale(t *testing.T) {
	p := open(t)
	p.shows("#pulse", "Live")
	p.do(chromedp.Focus(chromedp.CSS("select[name=kind]")))
	p.press(kb.Tab, kb.ArrowDown)
	p.await(focused, "gpu0002 → gpu0001") // Down skips the diagonal, which is not probed
	p.shows("#readout", "gpu0002 → gpu0001: 8 links")

	_, err := fmt.Fprintln(p.daemon) // which reorders the map
	p.must(err)
	p.shows("#findings", "No findings")
	p.await(focused, "gpu0002 → gpu0001")
	p.behaved()

	p.must(p.daemon.Close())
	p.shows("#stale", "Not live: the daemon does not answer", "as it was at")
	p.await("document.title", "Not live")
	p.photograph("stale")
}

func TestAHiddenTabAsksNothingUntilItIsShown(t *testing.T) {
	p := open(t)
	p.shows("#pulse", "Live")
	// Headless tabs are never hidden, so the test says that this one is.
	const hide = `(Object.defineProperty(document, "hidden", {value: %t, configurable: true}),
		document.dispatchEvent(new Event("visibilitychange")))`
	p.await(fmt.Sprintf(hide, true), "true")
	p.value(`(window.asked = 0, window.fetch = (real => (...args) => (asked++, real(...args)))(fetch))`)
	p.click(".finding a.link")
	p.shows("#detail", "Asking")
	p.await(`"asked " + asked`, "asked 0")
	p.await(fmt.Sprintf(hide, false), "true")
	p.shows("#detail", "down since")
}
