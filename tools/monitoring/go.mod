module github.com/rdmaprobed/rdmaprobed/tools/monitoring

go 1.26.8

require (
	github.com/grafana/grafana-foundation-sdk/go v0.0.22
	gopkg.in/yaml.v3 v3.0.1
)
