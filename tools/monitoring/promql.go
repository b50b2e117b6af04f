package main

import (
	"fmt"
	"strings"
	"time"

	"github.com/prometheus/common/model"
)

// A rule is a Prometheus recording or alerting rule.
type rule struct {
	Record        string            `yaml:"record,omitempty"`
	Alert         string            `yaml:"alert,omitempty"`
	Expr          string            `yaml:"expr"`
	For           string            `yaml:"for,omitempty"`
	KeepFiringFor string            `yaml:"keep_firing_for,omitempty"`
	Labels        map[string]string `yaml:"labels,omitempty"`
	Annotations   map[string]string `yaml:"annotations,omitempty"`
}

type ruleGroup struct {
	Name     string `yaml:"name"`
	Interval string `yaml:"interval"`
	Rules    []rule `yaml:"rules"`
}

var sprintf = fmt.Sprintf

func lines(parts ...string) string { return strings.Join(parts, "\n") }

func indent(parts ...string) string { return "  " + strings.ReplaceAll(lines(parts...), "\n", "\n  ") }

// copyLabel spells the dollar sign of $1 as an escape, since Grafana's provisioning may expand one.
func copyLabel(expr, to, from string) string {
	return sprintf(`label_replace(%s, %q, "\x241", %q, "(.*)")`, expr, to, from)
}

func setLabel(expr, name, value string) string {
	return sprintf(`label_replace(%s, %q, %q, "", "")`, expr, name, value)
}

// withHost sets a label to a target's instance, less its port.
func withHost(expr, name string) string {
	return sprintf(`label_replace(%s, %q, "$1", "instance", "(.+?)(:[0-9]+)?")`, expr, name)
}

// A histogram is read in whichever form is stored, the native one first.
type histogram struct{ name, matchers, window string }

func (h histogram) rate(suffix, by string) string {
	selector := h.name + suffix
	if h.matchers != "" {
		selector += "{" + h.matchers + "}"
	}
	return sprintf("sum by (%s) (rate(%s[%s]))", by, selector, h.window)
}

// quantile is absent, and not NaN, where nothing was observed. So is mean.
func (h histogram) quantile(q float64, by string) string {
	return sprintf("histogram_quantile(%g, %s) > 0\nor histogram_quantile(%[1]g, %[3]s) > 0",
		q, h.rate("", by), h.rate("_bucket", by+", le"))
}

func (h histogram) mean(by string) string {
	return sprintf("histogram_sum(%s) / histogram_count(%[1]s) > 0\nor %s / %s > 0",
		h.rate("", by), h.rate("_sum", by), h.rate("_count", by))
}

func promDuration(d time.Duration) string { return model.Duration(d).String() }
