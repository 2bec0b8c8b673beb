package temporalrunner

import (
	"bytes"
	"cmp"
	"compress/flate"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"
)

const (
	latestFormat = 3 // see plan.Version

	maxHosts     = 100_000
	maxZones     = 100
	maxNameBytes = 255
	maxPlanBytes = 1 << 20 // half of what Temporal takes in one payload

	// eventsPerHistory is when a run continues as new. Canceling maxShards shards
	// takes up to 4,000 events more.
	eventsPerHistory = 4000
	bytesPerHistory  = 16 << 20
)

// TaskQueue returns the task queue that the workers of a zone poll: "inhaul-ZONE", or
// "inhaul" for the zone with no name.
func TaskQueue(zone string) string {
	if zone == "" {
		return "inhaul"
	}
	return "inhaul-" + zone
}

// A plan is the part of a run that never changes. Its hosts are fixed at the start,
// whatever becomes of the inventory.
type plan struct {
	// Version is the oldest format that can hold the run. A worker of an earlier release
	// would drop a field that it does not know, so it has to refuse the run instead.
	Version int      `json:"version"`
	Spec    spec     `json:"spec"`
	Events  int      `json:"events"` // after which the run continues as new
	Zones   []string `json:"zones"`
	Names   []byte   `json:"names"`   // deflated lines
	ZoneOf  []byte   `json:"zone_of"` // deflated: an index into Zones for each host
	// Identities is deflated lines, or nil if no host has one. It needs format 2.
	Identities []byte `json:"identities,omitempty"`
}

// A target is all that a run's starter says of one host.
type target struct{ name, zone, identity string }

// newPlan plans work on targets.
func newPlan(work Work, targets []target) (plan, error) {
	s, err := work.spec()
	p := plan{Version: s.format(), Spec: s, Events: eventsPerHistory}
	switch {
	case err != nil:
		return p, err
	case len(targets) == 0:
		return p, errors.New("there are no hosts")
	case len(targets) > maxHosts:
		return p, fmt.Errorf("the request is too large for Temporal: %d hosts, and the most is %d; split it into several runs", len(targets), maxHosts)
	}
	var hosts hostList
	seen := make(map[string]bool, len(targets))
	for _, t := range targets {
		t.identity = cmp.Or(t.identity, work.Identity)
		if t.name == "" || seen[t.name] {
			return p, fmt.Errorf("the host name %q is empty or repeated", t.name)
		}
		if err := cmp.Or(checkName("host name", t.name), checkName("zone", t.zone), checkName("identity", t.identity)); err != nil {
			return p, err
		}
		seen[t.name] = true
		if !slices.Contains(p.Zones, t.zone) {
			p.Zones = append(p.Zones, t.zone)
		}
		if len(p.Zones) > maxZones {
			return p, fmt.Errorf("the request is too large for Temporal: it has over %d zones; split it into several runs", maxZones)
		}
		hosts.names, hosts.identities = append(hosts.names, t.name), append(hosts.identities, t.identity)
		hosts.zoneOf = append(hosts.zoneOf, byte(slices.Index(p.Zones, t.zone)))
	}
	p.Names, p.ZoneOf = deflateLines(hosts.names), deflate(hosts.zoneOf)
	if slices.Max(hosts.identities) != "" {
		p.Identities, p.Version = deflateLines(hosts.identities), max(p.Version, 2)
	}
	encoded, err := json.Marshal(p)
	if err == nil && len(encoded) > maxPlanBytes {
		err = fmt.Errorf("the request is too large for Temporal: %d KiB when compressed, and the most is %d; split it into several runs", len(encoded)>>10, maxPlanBytes>>10)
	}
	return p, err
}

func checkName(what, name string) error {
	switch {
	case len(name) > maxNameBytes:
		return fmt.Errorf("the %s %.40q… has over %d bytes", what, name, maxNameBytes)
	case !utf8.ValidString(name) || strings.ContainsFunc(name, unicode.IsControl):
		return fmt.Errorf("the %s %q has a control character or is not UTF-8", what, name)
	}
	return nil
}

// A hostList is a plan's hosts, unpacked.
type hostList struct {
	names      []string
	zoneOf     []byte   // an index into the plan's Zones for each host
	identities []string // one for each host, or nil if no host has one
}

func (p plan) hosts() (hostList, error) {
	if p.Version < 1 || p.Version > latestFormat {
		return hostList{}, fmt.Errorf("the run has format %d, and this program knows formats up to %d", p.Version, latestFormat)
	}
	names, namesErr := inflateLines(p.Names)
	identities, identitiesErr := inflateLines(p.Identities)
	zoneOf, zonesErr := inflate(p.ZoneOf, maxHosts)
	if err := cmp.Or(namesErr, identitiesErr, zonesErr); err != nil {
		return hostList{}, err
	}
	if len(names) == 0 || len(zoneOf) != len(names) || int(slices.Max(zoneOf)) >= len(p.Zones) || identities != nil && len(identities) != len(names) {
		return hostList{}, errors.New("the run's hosts, zones and identities do not match")
	}
	return hostList{names, zoneOf, identities}, nil
}

func deflateLines(lines []string) []byte { return deflate([]byte(strings.Join(lines, "\n"))) }

// inflateLines undoes deflateLines. It returns nil for nil.
func inflateLines(packed []byte) ([]string, error) {
	if packed == nil {
		return nil, nil
	}
	text, err := inflate(packed, maxHosts*(maxNameBytes+1))
	return strings.Split(string(text), "\n"), err
}

func deflate(data []byte) []byte {
	// Neither the level nor the buffer can fail.
	var packed bytes.Buffer
	w, _ := flate.NewWriter(&packed, flate.DefaultCompression)
	_, _ = w.Write(data)
	_ = w.Close()
	return packed.Bytes()
}

func inflate(packed []byte, most int64) ([]byte, error) {
	data, err := io.ReadAll(io.LimitReader(flate.NewReader(bytes.NewReader(packed)), most))
	if err != nil {
		return nil, fmt.Errorf("the run's list of hosts is damaged: %w", err)
	}
	return data, nil
}
