package browser

import (
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
)

// The fixture's past outage lasts 90 s. From 4 to 6 minutes after it began, no node has a record.
const pastFinding = "gpu0002 rail0 was down"

var (
	kolkata = time.FixedZone("", 5*3600+1800)
	outage  = time.Now().Add(-2 * time.Hour).Truncate(time.Minute).In(kolkata)
)

// startWithOutage starts a fleet with the past outage, and a browser in Kolkata.
func startWithOutage(t *testing.T, flags ...string) *tab {
	p := start(t, append(flags, "-outage", outage.Format(time.RFC3339))...)
	p.useZone("Asia/Kolkata")
	return p
}

// fromOutage formats a time that counts from the start of the outage.
func fromOutage(offset time.Duration, layout string) string { return outage.Add(offset).Format(layout) }

// window is a fragment with times that count from the start of the outage.
func window(since, until time.Duration) string {
	times := url.Values{"since": {fromOutage(since, time.RFC3339)}, "until": {fromOutage(until, time.RFC3339)}}
	return "#" + times.Encode()
}

// parameter is the expression for a parameter of the page's URL.
func parameter(key string) string {
	return `new URLSearchParams(location.hash.slice(1)).get("` + key + `")`
}

func TestATypedWindowAndNodesStayInTheURLAsAbsoluteTimes(t *testing.T) {
	p := startWithOutage(t)
	p.visit("")
	p.shows(".finding", "gpu0003 rail1 is down")
	p.enter("since", fromOutage(-time.Minute, "15:04"))
	p.enter("until", fromOutage(2*time.Minute, "15:04"))
	p.enter("nodes", "gpu[0001-0002],login9")
	p.press(kb.Enter)
	p.shows(".finding", pastFinding)
	p.shows("#subject", fromOutage(-time.Minute, time.DateTime), "UTC+05:30", "gpu[0001-0002]")
	p.shows(".unplaced", "login9")
	p.await(parameter("since"), fromOutage(-time.Minute, time.RFC3339))
	p.await(parameter("until"), fromOutage(2*time.Minute, time.RFC3339))
	p.await(element("[name=since]")+".value", fromOutage(-time.Minute, time.DateTime))
	p.lacks(`#map a[data-key="gpu0003 gpu0004"]`)
	p.photograph("4-nodes-past")

	shared := p.value("location.hash")
	p.do(chromedp.Evaluate[chromedp.Void]("history.back()"))
	p.shows(".finding", "gpu0003 rail1 is down")

	p.useZone("UTC")
	p.visit(shared)
	p.shows(".finding", pastFinding, outage.UTC().Format(time.TimeOnly))
	p.shows("#subject", outage.Add(-time.Minute).UTC().Format(time.DateTime), "gpu[0001-0002]")
	p.behaved()
}

func TestAQuickChoiceAndOtherFormsOfURLBecomeAFixedWindow(t *testing.T) {
	p := startWithOutage(t)
	length := "(Date.parse(" + parameter("until") + ") - Date.parse(" + parameter("since") + `)) / 60000 + " min"`
	p.visit("")
	p.click(`#quick a[aria-label="Last 15 min"]`)
	p.await(length, "15 min")
	p.click(`#quick a[aria-label="Last week"]`)
	p.await(length, "10080 min")
	p.click(`#quick a[data-key=now]`)
	p.shows("#pulse", "Live")

	p.visit("#past=6h&rail=rail0")
	p.await(length, "360 min")
	p.shows("#findings", pastFinding)
	p.shows("#map .trail", "rail rail0")

	// The plus of the zone is typed as it is.
	p.visit("?nodes=gpu0002&since=" + fromOutage(0, time.RFC3339) + "&until=" + fromOutage(time.Hour, time.RFC3339))
	p.shows("#findings", pastFinding, ", gpu0002")
	p.await(length, "60 min")
	p.behaved()
}

func TestABadTimeIsExplainedAndCanBeCorrected(t *testing.T) {
	p := startWithOutage(t)
	p.visit("")
	p.shows("#pulse", "Live")
	p.enter("since", "<b>teatime")
	p.press(kb.Enter)
	p.shows("#stale", "No answer to this question", "<b>teatime", "still the earlier answer")
	p.await(element("[name=since]")+".value", "<b>teatime")
	p.enter("since", "3h")
	p.press(kb.Enter)
	p.shows("#findings", pastFinding)
	p.await(element("#stale")+".hidden", "true")
}

func TestAPastFindingOpensItsOwnWindowWithTheOutageMarked(t *testing.T) {
	p := startWithOutage(t)
	p.visit(window(-12*time.Hour, time.Hour))
	p.shows(".finding", pastFinding)
	p.click(".finding a.link")
	p.shows("#detail .period", fromOutage(-5*time.Minute, time.DateTime), fromOutage(390*time.Second, time.TimeOnly))
	p.shows("#detail h3", "rail0 → rail0", "down in this window")
	p.shows("#detail .episodes", fromOutage(0, time.TimeOnly), "90 s", "retry_exceeded")
	// The outage is from second 300 to second 390 of the chart's 690.
	const seconds = `.map(length => Math.round(length.baseVal.valueInSpecifiedUnits * 6.9))`
	p.await(`(e => [e.x, e.width]`+seconds+`)(`+element("#detail .span-down rect")+`)`, "300,90")
	p.shows("#subject", fromOutage(-12*time.Hour, time.DateTime))
	p.photograph("4-nodes-past-link")

	p.click("#detail a[data-key=reverse]")
	p.shows("#detail", "gpu0002 → ", fromOutage(-5*time.Minute, time.DateTime), "down in this window")
	p.behaved()
}

func TestTimeWithoutARecordIsNeverDrawnAsHealthy(t *testing.T) {
	p := startWithOutage(t)
	const pair = "&src=gpu0001&dst=gpu0004"
	p.visit(window(-10*time.Minute, 3*time.Minute) + pair)
	p.shows("#detail h3", "healthy in this window")
	p.lacks("#detail .span-unknown")

	p.visit(window(0, 10*time.Minute) + pair)
	p.shows("#detail h3", "unknown in this window")
	p.shows("#detail .episodes", fromOutage(4*time.Minute, time.TimeOnly), "no record")
	p.await(element("#detail .span-unknown rect")+`.getAttribute("x")`, "40%")
	p.await(element("#detail .trace")+`.getAttribute("d").match(/M/g).length + " lines"`, "2 lines")
	p.lacks("#detail .healthy, #map .healthy")

	p.visit(window(4*time.Minute, 6*time.Minute) + pair)
	p.shows("#detail h3", "no record in this window")
	p.lacks("#detail .healthy")
	p.behaved()
}

func TestThePresentOfAnOlderDaemonIsNotShownAsThePast(t *testing.T) {
	p := startWithOutage(t, "-present-only")
	p.visit(window(-time.Hour, time.Hour))
	p.click(".finding a.link")
	p.shows("#detail", "This is the present", "up since")
	if period := p.value(element("#detail .period") + ".innerText"); strings.Contains(period, " to ") {
		t.Errorf("the present is labelled %q", period)
	}
}
