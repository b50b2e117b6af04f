package rails

import (
	"github.com/rdmaprobed/rdmaprobed/internal/config"
	"github.com/rdmaprobed/rdmaprobed/internal/transport/rc"
)

// Inspect says what Open would make of a verbs rail, and holds nothing.
func (h *Host) Inspect(rail config.Rail) (rc.Candidate, error) {
	return rc.Inspect(h.settings(rail))
}
