package main

import (
	"os/exec"
	"regexp"
	"testing"

	"github.com/rdmaprobed/rdmaprobed/internal/testkit"
)

func TestThePublicPackagesShowNoCTypeAndNoInternalType(t *testing.T) {
	hidden := regexp.MustCompile(`\bC\.\w+|_Ctype\w*|\b(transport|rc|pollfd|api|config)\.[A-Z]\w*`)
	for _, name := range []string{"verbs", "cm", "probe", "exporter"} {
		doc := testkit.Must(exec.CommandContext(t.Context(), "go", "doc", "-all", "../../"+name).Output())
		if found := hidden.FindAll(doc, -1); len(found) > 0 || len(doc) == 0 {
			t.Errorf("%s shows %q", name, found)
		}
	}
}
