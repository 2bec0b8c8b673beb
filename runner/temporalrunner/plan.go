package temporalrunner

import (
	"bytes"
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
	latestFormat = 2 // see command.format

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
	Version int      `json:"version"`
	Spec    spec     `json:"spec"`
	Events  int      `json:"events"` // after which the run continues as new
	Zones   []string `json:"zones"`
	Names   []byte   `json:"names"`   // deflated lines
	ZoneOf  []byte   `json:"zone_of"` // deflated: an index into Zones for each host
}

// newPlan plans work on the named hosts, each of which is in the zone at its index.
func newPlan(work Work, names, zones []string) (plan, error) {
	s, err := work.spec()
	p := plan{Version: s.Command.format(), Spec: s, Events: eventsPerHistory}
	switch {
	case err != nil:
		return p, err
	case len(names) == 0:
		return p, errors.New("there are no hosts")
	case len(names) > maxHosts:
		return p, fmt.Errorf("the request is too large for Temporal: %d hosts, and the most is %d; split it into several runs", len(names), maxHosts)
	}
	seen, zoneOf := make(map[string]bool, len(names)), make([]byte, len(names))
	for i, name := range names {
		if name == "" || seen[name] {
			return p, fmt.Errorf("the host name %q is empty or repeated", name)
		} else if err := checkName("host name", name); err != nil {
			return p, err
		}
		seen[name] = true
		z := slices.Index(p.Zones, zones[i])
		if z < 0 {
			if err := checkName("zone", zones[i]); err != nil {
				return p, err
			} else if z = len(p.Zones); z == maxZones {
				return p, fmt.Errorf("the request is too large for Temporal: it has over %d zones; split it into several runs", maxZones)
			}
			p.Zones = append(p.Zones, zones[i])
		}
		zoneOf[i] = byte(z)
	}
	p.Names, p.ZoneOf = deflate([]byte(strings.Join(names, "\n"))), deflate(zoneOf)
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

// hosts returns the names of the hosts, and the index of each one's zone.
func (p plan) hosts() (names []string, zoneOf []byte, err error) {
	if p.Version < 1 || p.Version > latestFormat {
		return nil, nil, fmt.Errorf("the run has format %d, and this program knows formats up to %d", p.Version, latestFormat)
	}
	lines, err := inflate(p.Names, maxHosts*(maxNameBytes+1))
	if err != nil {
		return nil, nil, err
	}
	names = strings.Split(string(lines), "\n")
	if zoneOf, err = inflate(p.ZoneOf, maxHosts); err == nil && (len(zoneOf) != len(names) || int(slices.Max(zoneOf)) >= len(p.Zones)) {
		err = errors.New("the run's hosts and zones do not match")
	}
	return names, zoneOf, err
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
