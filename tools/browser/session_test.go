package browser

import (
	"bufio"
	"context"
	"flag"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/cdproto/network"
	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
)

const (
	patience   = time.Minute
	phoneWidth = 375
	// plainHost leads to the fixture too. The browser does not take it for a secure origin, as it does 127.0.0.1.
	plainHost = "daemon.test"
)

var (
	screenshots = flag.String("screenshots", "", "a directory for pictures of the page, in light and dark")
	fixture     string
	chromium    context.Context
)

func TestMain(m *testing.M) {
	if err := runTests(m); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func runTests(m *testing.M) error {
	dir, err := os.MkdirTemp("", "browser")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	fixture = filepath.Join(dir, "fixture")
	output, err := exec.Command("go", "build", "-C", "../..", "-o", fixture,
		"./internal/testkit/pagefixture").CombinedOutput()
	if err != nil {
		return fmt.Errorf("build the fixture: %w\n%s", err, output)
	}
	program, err := exec.LookPath("chromium")
	if err != nil {
		return fmt.Errorf("%w; run scripts/setup test", err)
	}
	// The driver turns off background traffic, and the sandbox only for root.
	options := append(chromedp.DefaultExecAllocatorOptions[:], chromedp.ExecPath(program),
		chromedp.DisableGPU, chromedp.StartTimeout(patience),
		chromedp.Flag("disable-component-update", true), chromedp.Flag("disable-quic", true),
		chromedp.Flag("no-proxy-server", true),
		chromedp.Flag("host-resolver-rules", "MAP "+plainHost+" 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"))
	allocator, free := chromedp.NewExecAllocator(context.Background(), options...)
	defer free()
	var stop context.CancelFunc
	chromium, stop = chromedp.NewContext(allocator)
	defer stop()
	if err := chromedp.Do(chromium); err != nil {
		return fmt.Errorf("start Chromium: %w", err)
	}
	m.Run()
	return nil
}

// tab is the page of a made-up fleet.
type tab struct {
	t      *testing.T
	ctx    context.Context
	url    string
	server *os.Process
	daemon io.WriteCloser // a line heals the fleet, and Close ends the server

	mu                sync.Mutex
	console, requests []string
}

// open shows the page in a wide window. It passes flags to the fixture.
func open(t *testing.T, flags ...string) *tab {
	p := start(t, flags...)
	p.visit("")
	return p
}

// start is open without the visit.
func start(t *testing.T, flags ...string) *tab {
	p := &tab{t: t}
	server := exec.Command(fixture, flags...)
	server.Stderr = os.Stderr
	output, err := server.StdoutPipe()
	p.must(err)
	p.daemon, err = server.StdinPipe()
	p.must(err)
	p.must(server.Start())
	p.server = server.Process
	t.Cleanup(func() {
		_ = server.Process.Kill() // the test may have killed it
		_ = server.Wait()
	})
	p.url, err = bufio.NewReader(output).ReadString('\n')
	p.must(err)
	p.url = strings.TrimSpace(p.url)

	ctx, closeTab := chromedp.NewContext(chromium)
	t.Cleanup(closeTab)
	p.must(chromedp.Do(ctx))
	ctx, cancel := context.WithTimeout(ctx, 2*patience)
	t.Cleanup(cancel)
	p.ctx = ctx
	messages, requests := chromedp.Console(ctx), chromedp.Events(ctx, network.RequestWillBeSent)
	go func() {
		for message, err := range messages {
			if err == nil {
				p.record(&p.console, message.String())
			}
		}
	}()
	go func() {
		for event, err := range requests {
			if err == nil {
				p.record(&p.requests, event.Request.URL)
			}
		}
	}()
	p.do(chromedp.EmulateViewport(1440, 900))
	return p
}

// visit loads the page afresh, with a query or a fragment.
func (p *tab) visit(suffix string) {
	p.t.Helper()
	p.do(chromedp.Navigate("about:blank"), chromedp.Navigate(p.url+suffix))
}

func (p *tab) useZone(name string) {
	p.t.Helper()
	zone := emulation.SetTimezoneOverrideParams{TimezoneID: name}
	_, err := chromedp.Call(p.ctx, emulation.SetTimezoneOverride, zone)
	p.must(err)
}

func (p *tab) usePhone() {
	p.t.Helper()
	p.do(chromedp.EmulateViewport(phoneWidth, 780, chromedp.EmulateMobile, chromedp.EmulateTouch))
}

// press sends keys to whatever has the focus.
func (p *tab) press(keys ...string) {
	p.t.Helper()
	for _, key := range keys {
		p.do(chromedp.KeyEvent(key))
	}
}

// enter replaces the text of a field by typing.
func (p *tab) enter(name, text string) {
	p.t.Helper()
	selector := "input[name=" + name + "]"
	p.do(chromedp.Focus(chromedp.CSS(selector)))
	p.value(element(selector) + ".select()")
	p.press(kb.Backspace, text)
}

// value returns the text of a JavaScript expression.
func (p *tab) value(expression string) string {
	p.t.Helper()
	got, err := chromedp.Run(p.ctx, chromedp.Evaluate[string]("String("+expression+")"))
	p.must(err)
	return got
}

// element is the expression for the first element that matches.
func element(selector string) string { return fmt.Sprintf("document.querySelector(%q)", selector) }

// lacks waits for no element to match.
func (p *tab) lacks(selector string) {
	p.t.Helper()
	p.await(element(selector)+" === null", "true")
}

// hasFocus waits for the focus to be on an element that matches.
func (p *tab) hasFocus(selector string) {
	p.t.Helper()
	p.await(fmt.Sprintf(`(e => e.matches(%q) ? "focused" : e.cloneNode().outerHTML)(document.activeElement)`, selector),
		"focused")
}

func (p *tab) record(list *[]string, text string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	*list = append(*list, text)
}

func (p *tab) must(err error) {
	p.t.Helper()
	if err != nil {
		p.t.Fatal(err)
	}
}

func (p *tab) do(actions ...chromedp.Action[chromedp.Void]) {
	p.t.Helper()
	p.must(chromedp.Do(p.ctx, actions...))
}

func (p *tab) click(selector string) {
	p.t.Helper()
	p.do(chromedp.Click(chromedp.CSS(selector)))
}

// await waits for the text of a JavaScript expression to contain want.
func (p *tab) await(expression, want string) {
	p.t.Helper()
	for deadline := time.Now().Add(patience); ; time.Sleep(20 * time.Millisecond) {
		got := p.value(expression)
		if strings.Contains(got, want) {
			return
		}
		if time.Now().After(deadline) {
			p.mu.Lock()
			defer p.mu.Unlock()
			p.t.Fatalf("%s is %.500q, want %q in it; the console has %q", expression, got, want, p.console)
		}
	}
}

// shows waits for the first element that matches to be visible, with these texts.
func (p *tab) shows(selector string, texts ...string) {
	p.t.Helper()
	for _, text := range texts {
		p.await(fmt.Sprintf("(e => e?.checkVisibility() && e.innerText)(document.querySelector(%q))", selector), text)
	}
}

// behaved checks that the console is empty, and that no request left the page's prefix.
func (p *tab) behaved() {
	p.t.Helper()
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(p.console) > 0 || len(p.requests) == 0 {
		p.t.Errorf("after %d requests the console has %q", len(p.requests), p.console)
	}
	for _, url := range p.requests {
		if !strings.HasPrefix(url, p.url) && url != "about:blank" {
			p.t.Errorf("the page at %s asked for %s", p.url, url)
		}
	}
}

func (p *tab) useScheme(scheme string) {
	p.t.Helper()
	_, err := chromedp.Call(p.ctx, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{
		Features: []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: scheme}},
	})
	p.must(err)
}

func (p *tab) photograph(name string) {
	p.t.Helper()
	if *screenshots == "" {
		return
	}
	for _, scheme := range []string{"dark", "light"} {
		p.useScheme(scheme)
		picture, err := chromedp.Run(p.ctx, chromedp.FullScreenshot(100))
		p.must(err)
		p.must(os.WriteFile(filepath.Join(*screenshots, name+"-"+scheme+".png"), picture, 0o644))
	}
}
