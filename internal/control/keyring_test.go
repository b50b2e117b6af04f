package control

import (
	"encoding/hex"
	"errors"
	"fmt"
	"net"
	"strings"
	"testing"

	"github.com/rdmaprobed/rdmaprobed/probe"
)

const (
	oldSecret = "0123456789abcdef0123456789abcdef"
	newSecret = "the quick brown fox jumps over the lazy dog"
)

// keyringOf is nil for no secrets.
func keyringOf(t *testing.T, secrets ...string) *Keyring {
	t.Helper()
	if len(secrets) == 0 {
		return nil
	}
	keyring, err := ParseKeyring([]byte(strings.Join(secrets, "\n")))
	if err != nil {
		t.Fatal(err)
	}
	return keyring
}

// Releases must derive the same key. This one is from OpenSSL's HKDF and Ed25519.
func TestASecretAlwaysGivesTheSameKey(t *testing.T) {
	const want = "bef425329f670c9a933b11998075c8a8a8782880a27edb0d8da5bd8996695bf2"
	for _, file := range []string{oldSecret, oldSecret + "\n", "\ufeff# rotated in May\r\n\r\n  " + oldSecret + " \r\n"} {
		if got := hex.EncodeToString(keyringOf(t, file).accepted[0]); got != want {
			t.Errorf("%q gives the key %s", file, got)
		}
	}
}

func TestABadSecretFileIsExplainedWithoutBeingQuoted(t *testing.T) {
	for file, want := range map[string]string{
		"":                                       "has 0 secrets",
		oldSecret + "\nhunter2":                  "line 2 has fewer than 32 bytes",
		oldSecret + "\xff":                       "line 1 is not UTF-8 text",
		oldSecret + "\x00":                       "line 1 is not UTF-8 text",
		strings.Repeat(oldSecret+"\n", 17):       "has 17 secrets",
		strings.Repeat("hunter2", maxSecretFile): "bytes at most",
	} {
		_, err := ParseKeyring([]byte(file))
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") || strings.Contains(err.Error(), oldSecret) {
			t.Errorf("%.50q: got %v, want %q", file, err, want)
		}
	}
}

func TestEachEndMustKnowTheOthersFirstSecret(t *testing.T) {
	for _, test := range []struct {
		dialer, listener []string
		complaint        string // empty if they connect
	}{
		{[]string{oldSecret}, []string{oldSecret}, ""},
		{[]string{oldSecret}, []string{oldSecret, newSecret}, ""},
		{[]string{oldSecret, newSecret}, []string{newSecret, oldSecret}, ""},
		{[]string{oldSecret}, []string{newSecret, oldSecret}, "is not in our secret_file"},
		{[]string{newSecret, oldSecret}, []string{oldSecret}, "our first secret is not in"},
		{nil, []string{oldSecret}, "requires a secret"},
		{[]string{oldSecret}, nil, "does not speak TLS"},
	} {
		t.Run(fmt.Sprintf("%.3s to %.3s", test.dialer, test.listener), func(t *testing.T) {
			theirs, heard := keyringOf(t, test.listener...), make(chan error, 1)
			addresses, port := listen(t, func(conn net.Conn) {
				caller, err := Accept(conn, theirs)
				if err == nil && (!caller.Privileged() || !caller.Welcome(func() (Welcome, error) { return Welcome{Node: "b"}, nil })) {
					err = errors.New("a caller with the secret is no operator")
				}
				heard <- err
			})
			_, welcome, err := Dialer{Keyring: keyringOf(t, test.dialer...)}.Dial(t.Context(), addresses, port)
			listenerErr := <-heard
			if test.complaint == "" {
				if err != nil || listenerErr != nil || welcome.Node != "b" {
					t.Fatalf("dialer: %v; listener: %v", err, listenerErr)
				}
				return
			}
			var refusal *probe.Error
			if !errors.As(err, &refusal) || probe.ReasonOf(refusal) != probe.NotListed || !strings.Contains(refusal.Error(), test.complaint) {
				t.Errorf("the dialer got %v, want %q", err, test.complaint)
			}
			if !errors.Is(listenerErr, ErrSecret) {
				t.Errorf("the listener got %v", listenerErr)
			}
		})
	}
}

func FuzzKeyring(f *testing.F) {
	f.Add([]byte("# a comment\r\n" + oldSecret + "\r\n" + newSecret))
	f.Add([]byte("short"))
	f.Fuzz(func(t *testing.T, file []byte) {
		if keyring, err := ParseKeyring(file); err == nil && (len(file) < leastSecret || len(keyring.accepted) == 0) {
			t.Errorf("accepted %q", file)
		}
	})
}
