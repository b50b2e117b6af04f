package main

import (
	"encoding/json"

	"github.com/grafana/grafana-foundation-sdk/go/cog"
	"github.com/grafana/grafana-foundation-sdk/go/common"
	"github.com/grafana/grafana-foundation-sdk/go/dashboard"
	"github.com/grafana/grafana-foundation-sdk/go/prometheus"
	"github.com/grafana/grafana-foundation-sdk/go/stat"
	"github.com/grafana/grafana-foundation-sdk/go/table"
	"github.com/grafana/grafana-foundation-sdk/go/timeseries"
)

// Sizes on Grafana's grid.
const (
	fullWidth, halfWidth, statWidth = 24, 12, 4
	panelHeight, statHeight         = 8, 4
)

var datasource = common.DataSourceRef{Type: new("prometheus"), Uid: new("${datasource}")}

// A board is a dashboard in the classic model, which every Grafana provisions from a file.
type board = *dashboard.DashboardBuilder //nolint:staticcheck // its successor needs a recent Grafana

// newBoard opens on the data source with the given UID.
func newBoard(name, description, source string) board {
	b := dashboard.NewDashboardBuilder("RDMA " + name) //nolint:staticcheck // its successor needs a recent Grafana
	return b.Uid(boardUID(name)).Description(description).Tags([]string{product}).
		Time("now-3h", "now").Refresh("1m").Tooltip(dashboard.DashboardCursorSyncCrosshair).
		WithVariable(dashboard.NewDatasourceVariableBuilder("datasource").Label("Data source").Type("prometheus").
			Current(option(source, source))).
		WithVariable(choices("cluster", "Cluster", "rdmaprobe_build_info", "cluster").Multi(false)).
		Link(dashboard.NewDashboardLinkBuilder("RDMA").Type(dashboard.DashboardLinkTypeDashboards).
			Tags([]string{product}).IncludeVars(true).KeepTime(true))
}

func option(text, value string) dashboard.VariableOption {
	return dashboard.VariableOption{
		Text: dashboard.StringOrArrayOfString{String: &text}, Value: dashboard.StringOrArrayOfString{String: &value},
	}
}

func boardUID(name string) string { return product + "-" + name }

func dashboardFile(b board) ([]byte, error) {
	built, err := b.Build()
	if err != nil {
		return nil, err
	}
	// The SDK would hide them in a menu.
	for i := range built.Links {
		built.Links[i].Placement = nil
	}
	// Links to a panel need its id.
	for i, entry := range built.Panels {
		if id := uint32(i + 1); entry.Panel != nil {
			entry.Panel.Id = &id
		} else {
			entry.RowPanel.Id = id
		}
	}
	encoded, err := json.MarshalIndent(built, "", "  ")
	return append(encoded, '\n'), err
}

// choice is a variable that takes one value of a label.
func choice(name, title, series, label string) *dashboard.QueryVariableBuilder {
	return dashboard.NewQueryVariableBuilder(name).Label(title).Datasource(datasource).
		Query(dashboard.StringOrMap{String: new(sprintf("label_values(%s, %s)", series, label))}).
		Refresh(dashboard.VariableRefreshOnTimeRangeChanged).Sort(dashboard.VariableSortAlphabeticalAsc)
}

// choices takes several. All includes the series that lack the label.
func choices(name, title, series, label string) *dashboard.QueryVariableBuilder {
	return choice(name, title, series, label).Multi(true).IncludeAll(true).AllValue(".*").
		Current(option("All", "$__all"))
}

// linkTo opens a dashboard, at the same time and data source, with variables set by a query string.
func linkTo(name, variables string) *dashboard.DashboardLinkBuilder {
	return dashboard.NewDashboardLinkBuilder("Open the " + name).Type(dashboard.DashboardLinkTypeLink).
		Url(sprintf("/d/%s?${__url_time_range}&${datasource:queryparam}&${cluster:queryparam}&%s", boardUID(name), variables))
}

// Where a click on a series or a row leads.
var (
	seriesToNode = linkTo("node", "var-node=${__field.labels.src}")
	seriesToPair = linkTo("pair", "var-node=${__field.labels.src}&var-peer=${__field.labels.dst}")
	rowToNode    = linkTo("node", "var-node=${__data.fields.node}")
	rowToPair    = linkTo("pair", "var-node=${__data.fields.src}&var-peer=${__data.fields.dst}")
)

func links(to ...cog.Builder[dashboard.DashboardLink]) []cog.Builder[dashboard.DashboardLink] {
	return to
}

func query(expr string) *prometheus.DataqueryBuilder {
	return prometheus.NewDataqueryBuilder().RefId("A").Datasource(datasource).Expr(expr)
}

func graph(title, unit, legend, expr string) *timeseries.PanelBuilder {
	return timeseries.NewPanelBuilder().Title(title).Datasource(datasource).
		Span(halfWidth).Height(panelHeight).Unit(unit).Min(0).FillOpacity(0).
		Legend(common.NewVizLegendOptionsBuilder().ShowLegend(true).
			DisplayMode(common.LegendDisplayModeList).Placement(common.LegendPlacementBottom)).
		Tooltip(common.NewVizTooltipOptionsBuilder().Mode(common.TooltipDisplayModeSingle).Sort(common.SortOrderNone)).
		WithTarget(query(expr).Range().LegendFormat(legend))
}

// figure shows a value, in a colour from a threshold on and in another below it. "No data" has neither.
func figure(title, expr, below string, threshold float64, above string) *stat.PanelBuilder {
	return stat.NewPanelBuilder().Title(title).Datasource(datasource).Span(statWidth).Height(statHeight).
		GraphMode(common.BigValueGraphModeNone).Orientation(common.VizOrientationAuto).
		ReduceOptions(common.NewReduceDataOptionsBuilder().Calcs([]string{"lastNotNull"})).
		Thresholds(dashboard.NewThresholdsConfigBuilder().Mode(dashboard.ThresholdsModeAbsolute).
			Steps([]dashboard.Threshold{{Color: "text"}, {Color: below, Value: new(0.0)}, {Color: above, Value: &threshold}})).
		WithTarget(query(expr).Instant())
}

// linkColumn gives one column a link, so that a row with nothing in that column has none.
func linkColumn(panel *table.PanelBuilder, column string, to *dashboard.DashboardLinkBuilder) {
	link, _ := to.Build() // a link has no constraint to break
	panel.OverrideByName(column, []dashboard.DynamicConfigValue{{Id: "links", Value: []dashboard.DashboardLink{link}}})
}

// listing shows the labels of each series as a row, with these columns first.
func listing(title, expr string, columns ...string) *table.PanelBuilder {
	type organize struct {
		ExcludeByName map[string]bool `json:"excludeByName"`
		IndexByName   map[string]int  `json:"indexByName"`
	}
	options := organize{map[string]bool{"Time": true, "Value": true, "__name__": true}, map[string]int{}}
	for i, column := range columns {
		options.IndexByName[column] = i
	}
	return table.NewPanelBuilder().Title(title).Datasource(datasource).Span(fullWidth).Height(panelHeight).
		WithTransformation(dashboard.DataTransformerConfig{Id: "organize", Options: options}).
		WithTarget(query(expr).Instant().Format(prometheus.PromQueryFormatTable))
}

func row(title string) *dashboard.RowBuilder { return dashboard.NewRowBuilder(title) }
