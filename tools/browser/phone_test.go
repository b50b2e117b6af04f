package browser

import (
	"fmt"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
)

// longName has 69 characters, of which 63 are its first label.
const longName = "compute-accelerated-h200-hall-two-row-seventeen-rack-four-n0003.ib.eu"

// fitsWidth waits for the page, and every element that matches, to lie within the phone's width.
func (p *tab) fitsWidth(selector string) {
	p.t.Helper()
	p.await(fmt.Sprintf(`(all => all.length > 0 && (all.find(e => {
		const box = e.getBoundingClientRect();
		return box.left < 0 || box.right > (e.closest(".scroll")?.getBoundingClientRect().right ?? %d);
	})?.outerHTML ?? "all fit"))([...document.querySelectorAll(%q)])`, phoneWidth, selector), "all fit")
	p.await(`document.documentElement.scrollWidth + " wide"`, fmt.Sprint(phoneWidth, " wide"))
}

// isInSight waits for the middle of an element to be on the screen, and not covered.
func (p *tab) isInSight(selector string) {
	p.t.Helper()
	p.await(`(e => {
		const box = e?.getBoundingClientRect();
		return e?.contains(document.elementFromPoint(box.left + box.width / 2, box.top + box.height / 2));
	})(`+element(selector)+`)`, "true")
}

func (p *tab) tap(selector string) {
	p.t.Helper()
	p.do(chromedp.Tap(chromedp.CSS(selector)))
}

func TestAPhoneShowsTheWholeMapAndEveryProbeDespiteALongName(t *testing.T) {
	p := startWithOutage(t, "-name", longName)
	p.usePhone()
	p.visit("")
	p.shows(".finding h2", longName)
	p.fitsWidth("#map a, header :is(a, input, button), .finding *")
	p.photograph("phone-4-nodes")

	p.tap("#map td a.down")
	p.shows("#detail", longName, "down since", "cm")
	p.isInSight("#detail h2")
	p.fitsWidth("#detail :is(a, th, td, figure)")
	p.photograph("phone-4-nodes-link")

	p.tap("#map td a[aria-current]") // which is already open
	p.isInSight("#detail h2")
	p.hasFocus("#detail")

	p.tap("#detail h2 a")
	p.shows("#detail", "Rank")
	p.fitsWidth("#detail :is(a, th, td)")
	p.photograph("phone-4-nodes-node")

	p.visit(window(-time.Hour, time.Hour))
	p.tap(".finding a.link")
	p.shows("#detail h3", "down in this window")
	p.fitsWidth("#detail :is(a, th, td, figure)")
	p.photograph("phone-4-nodes-past")
	p.behaved()
}

func TestALongNameLeavesRoomForTheDetailsBesideTheMap(t *testing.T) {
	p := open(t, "-name", longName)
	p.shows("#map tbody th", "compute-…ur-n0003")
	p.await(element("#detail")+".offsetLeft > "+element("#fleet")+".offsetWidth", "true")
	p.photograph("4-nodes-long-name")
}

func TestOnAPhoneCellsFitAFingerAndNamesStayInSight(t *testing.T) {
	p := start(t, "-nodes", "1000", "-group", "16")
	p.usePhone()
	p.visit("")
	p.shows("#map", "rack001")
	p.await(`(e => Math.min(e.offsetWidth, e.offsetHeight) >= 24)(`+element("#map td a")+`)`, "true")
	p.fitsWidth(".finding *")
	p.photograph("phone-1000-nodes")

	p.value(element("#map") + ".scrollIntoView()")
	p.value(element("#map .scroll") + ".scrollTo(1e4, 1e4)")
	p.isInSight("#map tbody tr:last-child th a")
	p.isInSight("#map thead th:last-child a")
	p.behaved()
}
