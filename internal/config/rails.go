package config

import (
	"cmp"
	"fmt"
	"math"
	"net/netip"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"gopkg.in/yaml.v3"

	"github.com/rdmaprobed/rdmaprobed/internal/text/units"
	"github.com/rdmaprobed/rdmaprobed/probe"
)

// railKeys are those that a rail of each transport takes, beside name, transport, nodes and rate.
var railKeys = map[string][]string{
	probe.TransportVerbs:  {"device", "port", "interface", "subnet", "pci", "gid_index", "pkey", "mtu", "connect", "dscp", "service_level"},
	probe.TransportTCP:    {"interface", "subnet", "dscp"},
	probe.TransportFabric: {"provider", "device", "interface", "subnet"},
	probe.TransportPSM2:   {"device", "port"},
}

// AppliesTo reports whether the named node has this rail.
func (r Rail) AppliesTo(node string) bool {
	return len(r.Nodes) == 0 || slices.ContainsFunc(r.Nodes, func(name string) bool { return SameNode(name, node) })
}

// RailsOf returns the configured rails that the named node has. It is an error
// for the file to leave it none.
func (c *Config) RailsOf(node string) ([]Rail, error) {
	own := slices.DeleteFunc(slices.Clone(c.Rails), func(r Rail) bool { return !r.AppliesTo(node) })
	if len(own) == 0 {
		return nil, fmt.Errorf("no rail applies to %s; add it to the nodes of a rail", node)
	}
	return own, nil
}

// RailsByNode returns a function that gives the configured rails of a node, for
// callers that ask about many.
func (c *Config) RailsByNode() func(node string) []Rail {
	indexes := make([]nodeIndex, len(c.Rails))
	for i, rail := range c.Rails {
		for _, node := range rail.Nodes {
			indexes[i].add(node, 0)
		}
	}
	return func(node string) (own []Rail) {
		for i, rail := range c.Rails {
			if _, named := indexes[i].find(node); named || len(rail.Nodes) == 0 {
				own = append(own, rail)
			}
		}
		return own
	}
}

func (r Rail) takes(key string) bool {
	return slices.Contains([]string{"name", "transport", "nodes", "rate"}, key) || slices.Contains(railKeys[r.Transport], key)
}

func (r *Rail) fields() []field {
	return []field{
		bindName("name", &r.Name, parseName),
		bindChoice("transport", &r.Transport, probe.TransportVerbs, probe.TransportTCP, probe.TransportFabric, probe.TransportPSM2),
		bindName("provider", &r.Provider, parseProvider),
		bindName("device", &r.Device, parseDevice),
		bind("port", &r.Port, intFrom(1, 255), unlessZero(strconv.Itoa)),
		bindName("interface", &r.Interface, parseName),
		bind("subnet", &r.Subnet, parseSubnet, unlessZero(netip.Prefix.String)),
		bindName("pci", &r.PCI, parsePCI),
		bind("rate", &r.Rate, units.ParseRate, unlessZero(units.FormatRate)),
		bindOptional("gid_index", &r.GIDIndex, intFrom(0, 255)),
		bind("pkey", &r.PKey, parsePKey, unlessZero(func(pkey uint16) string { return fmt.Sprintf("0x%04x", pkey) })),
		bind("mtu", &r.MTU, parseMTU, unlessZero(strconv.Itoa)),
		bindChoice("connect", &r.Connect, probe.ConnectAuto, probe.ConnectExchange, probe.ConnectCM),
		bindOptional("dscp", &r.DSCP, specInt("dscp")),
		bindOptional("service_level", &r.ServiceLevel, specInt("service_level")),
	}
}

func (r *reader) rails(node *yaml.Node) []Rail {
	var rails []Rail
	claims := map[string]*nameClaims{}
	for _, item := range r.list("rails", node) {
		before := len(r.problems)
		rail := r.rail(item)
		rails = append(rails, rail)
		if len(r.problems) > before {
			continue // its name or nodes may be missing
		}
		if claims[rail.Name] == nil {
			claims[rail.Name] = &nameClaims{}
		}
		if line, taken := claims[rail.Name].claim(rail.Nodes, item.Line); taken {
			r.addf(item.Line, "rail name %q is already used on line %d; give each rail of a node its own name", rail.Name, line)
		}
	}
	return rails
}

func (r *reader) rail(item *yaml.Node) Rail {
	rail := Rail{PortConfig: probe.PortConfig{Transport: probe.TransportVerbs, Connect: probe.ConnectAuto}}
	fields := rail.fields()
	m, _ := r.mapping(item, "rails", keysOf(fields, "nodes")...)
	r.fill(m, fields)
	for _, f := range fields {
		if e, given := m.find(f.key); given && !rail.takes(f.key) {
			fitting := probe.TransportVerbs
			if !slices.Contains(railKeys[fitting], f.key) {
				fitting = probe.TransportFabric
			}
			r.addf(e.line, "%s does not apply to a %s rail; remove it, or use transport %s", f.key, rail.Transport, fitting)
		}
	}
	if rail.Transport == probe.TransportFabric && isNull(m.value("provider")) { // libfabric's own choice may be tcp
		r.addf(item.Line, "a fabric rail needs a provider, as in provider: efa; `fi_info -l` lists them")
	}
	for _, list := range r.list("nodes", m.value("nodes")) {
		for _, host := range r.hosts("nodes", list) {
			name, err := parseNodeName(host)
			if err != nil {
				r.addf(list.Line, "node name %v", err)
				break
			}
			rail.Nodes = append(rail.Nodes, name)
		}
	}
	if rail.Name == "" && rail.Device != "" && rail.Port > 1 {
		rail.Name = fmt.Sprintf("%s_%d", rail.Device, rail.Port)
	}
	rail.Name = cmp.Or(rail.Name, rail.Device, rail.Interface, rail.Provider, rail.Transport)
	return rail
}

// nameClaims records on which nodes one rail name is in use, and by which line.
type nameClaims struct {
	firstLine  int
	everywhere bool
	lines      nodeIndex
}

// claim takes the name on nodes, which is every node if empty, or returns the
// line of the rail that has it.
func (c *nameClaims) claim(nodes []string, line int) (other int, taken bool) {
	if c.firstLine == 0 {
		c.firstLine, c.everywhere = line, len(nodes) == 0
	} else if c.everywhere || len(nodes) == 0 {
		return c.firstLine, true
	}
	for _, node := range nodes {
		if other, taken := c.lines.find(node); taken {
			return other, true
		}
	}
	for _, node := range nodes {
		c.lines.add(node, line)
	}
	return 0, false
}

// specInt parses a probe key that a rail overrides, with the probe's own range.
func specInt(key string) func(string) (int, error) {
	return func(text string) (int, error) {
		if _, err := checkAlone(key, text); err != nil {
			return 0, err
		}
		return intFrom(math.MinInt, math.MaxInt)(text)
	}
}

// maxDeviceBytes is the kernel's limit on the name of an RDMA device.
const maxDeviceBytes = 63

func parseDevice(text string) (string, error) {
	if len(text) > maxDeviceBytes || strings.ContainsAny(text, ":/,") {
		return "", fmt.Errorf("%.80q is not the name of one RDMA device; write it as in device: mlx5_0, with port: 1 apart", text)
	}
	return parseName(text)
}

var providerName = regexp.MustCompile(`^\w{1,32}(;\w{1,32})?$`)

func parseProvider(text string) (string, error) {
	if !providerName.MatchString(text) {
		return "", fmt.Errorf(`%.80q is not one provider; write it as in efa, or "verbs;ofi_rxm"`, text)
	}
	return strings.ToLower(text), nil
}

func parseSubnet(text string) (netip.Prefix, error) {
	if addr, isIP := parseIP(text); isIP {
		return addr.Prefix(addr.BitLen())
	}
	subnet, err := netip.ParsePrefix(strings.NewReplacer("[", "", "]", "").Replace(text))
	if err != nil {
		return subnet, fmt.Errorf("%.80q is not a subnet; write it as in 192.0.2.0/24 or 2001:db8::/64", text)
	}
	return subnet.Masked(), nil
}

var pciAddress = regexp.MustCompile(`^([0-9a-f]{4,8}:)?([0-9a-f]{2}:[0-9a-f]{2}\.[0-7])$`)

func parsePCI(text string) (string, error) {
	match := pciAddress.FindStringSubmatch(strings.ToLower(text))
	if match == nil {
		return "", fmt.Errorf("%.80q is not a PCI address; write it as in 0000:3b:00.0", text)
	}
	// nvidia-smi pads the domain to eight digits, and lspci leaves it out.
	return fmt.Sprintf("%04s:%s", strings.TrimLeft(strings.TrimSuffix(match[1], ":"), "0"), match[2]), nil
}

// Interface names such as ib0.8001 spell a pkey in hexadecimal without 0x.
var bareHexPKey = regexp.MustCompile(`^8\d{3}$`)

func parsePKey(text string) (uint16, error) {
	const membershipBit = 0x8000
	if bareHexPKey.MatchString(text) {
		return 0, fmt.Errorf("%q is ambiguous, as it may be decimal or hexadecimal; write it as in 0x%[1]s", text)
	}
	pkey, err := intFrom(1, math.MaxUint16)(text)
	if err != nil || pkey == membershipBit {
		return 0, fmt.Errorf("%.80q is not a partition key; write its value, not its index, as in 0x8001", text)
	}
	return uint16(pkey), nil
}

func parseMTU(text string) (int, error) {
	mtu, err := parseSize(text)
	if err != nil || !slices.Contains([]int{256, 512, 1024, 2048, 4096}, mtu) {
		return 0, fmt.Errorf("%.80q is not an RDMA path MTU; write 256, 512, 1024, 2048 or 4096", text)
	}
	return mtu, nil
}
