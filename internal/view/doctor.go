package view

import (
	"fmt"
	"io"
	"slices"

	"github.com/rdmaprobed/rdmaprobed/internal/api"
	"github.com/rdmaprobed/rdmaprobed/internal/doctor"
	"github.com/rdmaprobed/rdmaprobed/internal/text/format"
)

// WriteDoctor writes doctor's findings with the worst last, where they stay on the screen.
func WriteDoctor(w io.Writer, report doctor.Report) error {
	var lines []string
	add := func(level doctor.Level, check, label, text string) {
		if text != "" {
			lines = append(lines, fmt.Sprintf("%-8s %-8s %s%s", level, check, label, format.Clean(text)))
		}
	}
	for _, level := range []doctor.Level{doctor.OK, doctor.Advice, doctor.Unknown, doctor.Problem} {
		for _, f := range report.At(level) {
			add(f.Level, f.Check, "", f.Detail)
			add("", "", "fix: ", f.Remedy)
			add("", "", "set: ", f.Setting)
			add("", "", "run: ", f.Command)
		}
	}

	verdict := report.Node + " is fit to probe."
	switch report.Health() {
	case api.Unhealthy:
		problems := format.Plural(len(report.At(doctor.Problem)), "problem")
		verdict = report.Node + " is not fit to probe: " + problems + "."
	case api.Unknown:
		verdict = "Could not tell whether " + report.Node + " is fit to probe."
	}
	if slices.ContainsFunc(report.Findings, func(f doctor.Finding) bool { return f.Command != "" }) {
		verdict += " Commands are for a root shell."
	}
	return WriteParagraphs(w, lines, []string{format.Clean(verdict)})
}
