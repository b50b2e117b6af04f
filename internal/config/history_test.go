package config

import (
	"strings"
	"testing"
	"time"

	"github.com/rdmaprobed/rdmaprobed/internal/testkit"
)

func TestHistoryDirectoryDefaultsToTheFirstStateDirectory(t *testing.T) {
	for _, test := range []struct{ environment, section, want string }{
		{"", "", ""},
		{"/var/lib/a", "", "/var/lib/a"},
		{"/var/lib/a:/var/lib/b", "history: {retention: 1d}", "/var/lib/a"},
		{"/var/lib/a", "history: {directory: /data}", "/data"},
		{"/var/lib/a", "history: {directory: ''}", ""},
	} {
		t.Setenv("STATE_DIRECTORY", test.environment)
		expectEqual(t, mustParse(t, onePeer+test.section).History.Directory, test.want)
	}
}

func TestEffectiveConfigFromAShellKeepsTheServicesHistoryDirectory(t *testing.T) {
	for section, want := range map[string]string{"": "/var/lib/a", "history: {directory: ''}": ""} {
		t.Setenv("STATE_DIRECTORY", "")
		effective := testkit.Must(mustParse(t, onePeer+section).YAML())
		t.Setenv("STATE_DIRECTORY", "/var/lib/a")
		expectEqual(t, mustParse(t, string(effective)).History.Directory, want)
	}
}

func TestRetentionTakesDaysAndWeeks(t *testing.T) {
	for text, hours := range map[string]int{
		"1h": 1, "36h": 36, "14d": 336, "3 days": 72, "2w": 336, "2 Weeks": 336, "1w3d": 240, "1.5w": 252,
	} {
		history := mustParse(t, onePeer+"history: {retention: "+text+"}").History
		expectEqual(t, history.Retention, time.Duration(hours)*time.Hour)
	}
}

func TestEffectiveConfigShowsTheHistory(t *testing.T) {
	t.Setenv("STATE_DIRECTORY", "/var/lib/a")
	const want = "history:\n  directory: \"/var/lib/a\"\n  retention: 14d\n  max_size: 256MiB\n"
	if got := string(testkit.Must(mustParse(t, onePeer).YAML())); !strings.Contains(got, want) {
		t.Errorf("got:\n%s\nwant:\n%s", got, want)
	}
}
