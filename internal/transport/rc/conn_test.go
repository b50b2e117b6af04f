package rc

import (
	"errors"
	"strings"
	"testing"

	"github.com/rdmaprobed/rdmaprobed/internal/transport"
	"github.com/rdmaprobed/rdmaprobed/verbs"
)

// Soft-RoCE takes larger messages than a probe may ask for, so the port is made up.
func TestAMessageBeyondThePortsLimitIsRefusedWithThatLimit(t *testing.T) {
	e := &endpoint{device: &verbs.Device{Name: "nic0"}, facts: portFacts{port: verbs.Port{MaxMessage: 1000}}}
	_, err := e.NewConn(t.Context(), transport.Spec{Posts: transport.Write, Size: 1001})
	if !errors.Is(err, transport.ErrUnsupported) || !strings.Contains(err.Error(), "at most 1000 bytes; lower size") {
		t.Errorf("got %v", err)
	}
	if err := e.supports(transport.Spec{Posts: transport.Write, Size: 1000}); err != nil {
		t.Errorf("at the limit: %v", err)
	}
}
