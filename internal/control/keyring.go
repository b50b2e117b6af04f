package control

import (
	"bytes"
	"crypto/ed25519"
	"crypto/hkdf"
	"crypto/rand"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"math/big"
	"os"
	"slices"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/rdmaprobed/rdmaprobed/internal/sys/timedread"
)

const (
	leastSecret   = 32
	maxSecrets    = 16
	maxSecretFile = 16 << 10
	// keyLabel is part of the protocol: another label derives another key.
	keyLabel     = "rdmaprobed control v1"
	secretAdvice = "make one with `head -c 32 /dev/urandom | base64`"
)

// errUnknownKey means that the other end proved a secret that is not ours.
var errUnknownKey = errors.New("the other end's secret is not in secret_file")

// Keyring is the keys derived from a secret file. It presents the first and
// accepts any. A nil Keyring means that control is not authenticated.
type Keyring struct {
	certificate *tls.Certificate // behind a pointer, so that no print of a Keyring shows it
	accepted    []ed25519.PublicKey
}

// LoadKeyring reads a file of secrets, one on each line, and is nil for no path.
// No error quotes the file's contents.
func LoadKeyring(path string) (*Keyring, error) {
	if path == "" {
		return nil, nil
	}
	return timedread.Do("control.secret_file "+path, func() (*Keyring, error) { return loadKeyring(path) })
}

func loadKeyring(path string) (*Keyring, error) {
	text, err := readSecretFile(path)
	if errors.Is(err, os.ErrPermission) {
		return nil, fmt.Errorf("control.secret_file: %w; run as a user who may read it", err)
	} else if err != nil {
		return nil, fmt.Errorf("control.secret_file: %w; it needs a secret on each line: %s", err, secretAdvice)
	}
	keyring, err := ParseKeyring(text)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return keyring, nil
}

func readSecretFile(path string) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return io.ReadAll(io.LimitReader(file, maxSecretFile+1))
}

// ParseKeyring derives a key from each line that is neither blank nor a comment.
func ParseKeyring(text []byte) (*Keyring, error) {
	if len(text) > maxSecretFile {
		return nil, fmt.Errorf("a secret file may have %d bytes at most; is this the right file?", maxSecretFile)
	}
	isControl := func(r rune) bool { return unicode.IsControl(r) && r != '\t' }
	var keys []ed25519.PrivateKey
	for i, line := range bytes.Split(bytes.TrimPrefix(text, []byte("\ufeff")), []byte("\n")) {
		switch secret := bytes.TrimSpace(line); {
		case !utf8.Valid(secret) || bytes.ContainsFunc(secret, isControl):
			return nil, fmt.Errorf("line %d is not UTF-8 text; %s", i+1, secretAdvice)
		case len(secret) == 0 || secret[0] == '#':
		case len(secret) < leastSecret:
			return nil, fmt.Errorf("the secret on line %d has fewer than %d bytes; %s",
				i+1, leastSecret, secretAdvice)
		default:
			seed, err := hkdf.Key(sha256.New, secret, nil, keyLabel, ed25519.SeedSize)
			if err != nil {
				return nil, err
			}
			keys = append(keys, ed25519.NewKeyFromSeed(seed))
		}
	}
	if len(keys) == 0 || len(keys) > maxSecrets {
		return nil, fmt.Errorf("the file has %d secrets, and needs from 1 to %d; %s",
			len(keys), maxSecrets, secretAdvice)
	}
	return newKeyring(keys)
}

// newKeyring wraps the first key in a certificate only because TLS wants one:
// peers pin the key, and read nothing else of it.
func newKeyring(keys []ed25519.PrivateKey) (*Keyring, error) {
	never := time.Date(9999, 12, 31, 23, 59, 59, 0, time.UTC)
	template := &x509.Certificate{SerialNumber: big.NewInt(1), NotBefore: time.Unix(0, 0), NotAfter: never}
	der, err := x509.CreateCertificate(rand.Reader, template, template, keys[0].Public(), keys[0])
	if err != nil {
		return nil, err
	}
	keyring := &Keyring{certificate: &tls.Certificate{Certificate: [][]byte{der}, PrivateKey: keys[0]}}
	for _, key := range keys {
		keyring.accepted = append(keyring.accepted, key.Public().(ed25519.PublicKey))
	}
	return keyring, nil
}

// tlsConfig serves for either end.
func (k *Keyring) tlsConfig() *tls.Config {
	return &tls.Config{
		MinVersion:             tls.VersionTLS13,
		Certificates:           []tls.Certificate{*k.certificate},
		ClientAuth:             tls.RequireAnyClientCert,
		SessionTicketsDisabled: true,
		InsecureSkipVerify:     true, // there is no authority; VerifyConnection pins the key
		VerifyConnection: func(state tls.ConnectionState) error {
			if !k.knows(peerKey(state)) {
				return errUnknownKey
			}
			return nil
		},
	}
}

func peerKey(state tls.ConnectionState) ed25519.PublicKey {
	if len(state.PeerCertificates) == 0 {
		return nil
	}
	key, _ := state.PeerCertificates[0].PublicKey.(ed25519.PublicKey)
	return key
}

func (k *Keyring) knows(key ed25519.PublicKey) bool {
	return slices.ContainsFunc(k.accepted, func(known ed25519.PublicKey) bool { return known.Equal(key) })
}

// Accepts reports whether the other end of a session would be let in now.
func (k *Keyring) Accepts(session *Session) bool {
	return k == nil || k.knows(session.peerKey)
}
