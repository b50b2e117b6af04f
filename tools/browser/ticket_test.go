package browser

import (
	"strings"
	"testing"
	"time"

	"github.com/chromedp/cdproto/input"
	"github.com/chromedp/chromedp"
)

// paste returns the clipboard's text, as a text area gets it.
func (p *tab) paste() string {
	p.t.Helper()
	p.value(`document.body.appendChild(document.createElement("textarea")).focus()`)
	keys := input.DispatchKeyEventParams{Type: "keyDown", Commands: []string{"paste"}}
	_, err := chromedp.Call(p.ctx, input.DispatchKeyEvent, keys)
	p.must(err)
	p.await("document.activeElement.value", "\n")
	return p.value("document.activeElement.value")
}

func TestOneClickCopiesAFindingOverPlainHTTP(t *testing.T) {
	p := startWithOutage(t)
	p.url = strings.Replace(p.url, "127.0.0.1", plainHost, 1)
	p.visit(window(-time.Hour, time.Hour))
	p.await("navigator.clipboard", "undefined")
	p.click(".finding button")
	p.shows("#copied", "Copied")
	p.hasFocus(".finding button")

	text := p.paste()
	times := "From " + fromOutage(0, time.RFC3339) + " to " + fromOutage(90*time.Second, time.RFC3339)
	for _, want := range []string{pastFinding + "\n" + times, "\n- ", "retry_exceeded", "\nNext: ssh gpu0002"} {
		if !strings.Contains(text, want) {
			t.Errorf("the text lacks %q:\n%s", want, text)
		}
	}
	_, link, found := strings.Cut(strings.TrimSpace(text), "\n"+p.url)
	if !found {
		t.Fatalf("the text lacks a link:\n%s", text)
	}
	p.visit(link)
	p.shows(".finding", pastFinding)
	p.shows("#detail h3", "down in this window")
	p.behaved()
}

func TestTheTextIsShownIfTheBrowserRefusesToCopy(t *testing.T) {
	p := open(t)
	p.value("document.execCommand = () => false")
	p.click(".finding button")
	p.hasFocus("#copy textarea")
	p.await("getSelection()", "gpu0003 rail1 is down\nSince ")
}
