package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
)

const chartFile = "performance.svg"

// A report is all that one run found.
type report struct {
	machine               string // a paragraph on the run, the machine and the peers
	results               []result
	hangs, containerHangs hangResult
}

func (r report) failure() error {
	var errs []error
	for _, res := range r.results {
		errs = append(errs, res.failure())
	}
	for _, hangs := range []hangResult{r.hangs, r.containerHangs} {
		hangs.each(func(f fault, contender string, s score) {
			if s.err != nil && !errors.Is(s.err, errLeftOut) {
				errs = append(errs, fmt.Errorf("%s: %s: %s: %w", hangsName, f.name, contender, s.err))
			}
		})
	}
	return errors.Join(errs...)
}

func row(cells ...string) string { return "| " + strings.Join(cells, " | ") + " |\n" }

func heading(cells ...string) string {
	return row(cells...) + strings.Repeat("|---", len(cells)) + "|\n"
}

func (r report) speedTable() string {
	var text strings.Builder
	text.WriteString(heading("Work", "inhaul", "Peers", "Target"))
	for _, res := range r.results {
		var ours, peers, targets []string
		for _, name := range res.contenders {
			if !isOurs(name) {
				peers = append(peers, name+": "+res.cell(name))
			} else if variant, ok := strings.CutPrefix(name, inhaul+", "); ok {
				ours = append(ours, variant+": "+res.cell(name))
			} else {
				ours = append(ours, res.cell(name))
			}
		}
		for _, g := range res.targets {
			targets = append(targets, g.text+": **"+g.judge(res.figures)+"**")
		}
		text.WriteString(row(res.work, strings.Join(ours, "<br>"), strings.Join(peers, "<br>"), strings.Join(targets, "<br>")))
	}
	return text.String()
}

func (r report) methodTable() string {
	var text strings.Builder
	text.WriteString(heading("Case", "Work", "Rounds", "Method"))
	for _, res := range r.results {
		text.WriteString(row("`"+res.name+"`", res.work, fmt.Sprint(res.rounds), res.method))
	}
	return text.String()
}

func (h hangResult) each(visit func(fault, string, score)) {
	for i, f := range h.faults {
		for j, contender := range h.contenders {
			visit(f, contender, h.scores[i][j])
		}
	}
}

func (s score) String() string {
	switch {
	case errors.Is(s.err, errLeftOut):
		return errLeftOut.Error()
	case s.err != nil:
		return "FAILED"
	case !s.cameBack:
		return "hung"
	}
	mark := map[bool]string{true: "✓", false: "✗"}
	return mark[s.cameBack] + mark[s.leftNothing] + mark[s.namedCause]
}

func (h hangResult) table() string {
	if len(h.faults) == 0 {
		return "The comparison was not part of this run.\n"
	}
	var text strings.Builder
	text.WriteString(heading(append([]string{"Fault", "Cause"}, h.contenders...)...))
	for i, f := range h.faults {
		cells := []string{f.name, f.cause.name}
		for _, s := range h.scores[i] {
			cells = append(cells, s.String())
		}
		text.WriteString(row(cells...))
	}
	text.WriteString(h.total("Came back", func(s score) bool { return s.cameBack }))
	text.WriteString(h.total("Left nothing", func(s score) bool { return s.leftNothing }))
	text.WriteString(h.total("Named the cause", func(s score) bool { return s.namedCause }))
	text.WriteString(h.total("All three", func(s score) bool { return s.cameBack && s.leftNothing && s.namedCause }))
	return text.String()
}

func (h hangResult) total(title string, earned func(score) bool) string {
	scored, points := make(map[string]int), make(map[string]int)
	h.each(func(_ fault, contender string, s score) {
		if s.err == nil {
			scored[contender]++
			if earned(s) {
				points[contender]++
			}
		}
	})
	cells := []string{"**" + title + "**", ""}
	for _, contender := range h.contenders {
		cells = append(cells, fmt.Sprintf("%d of %d", points[contender], scored[contender]))
	}
	return row(cells...)
}

// print shows what each contender said, so that the scores can be checked.
func (h hangResult) print(w io.Writer) {
	h.each(func(f fault, contender string, s score) {
		if contender == h.contenders[0] {
			fmt.Fprintf(w, "%s: %s\n", hangsName, f.name)
		}
		if !errors.Is(s.err, errLeftOut) {
			fmt.Fprintf(w, "    %-14s %-4v %s\n", contender, s, s.note)
		}
	})
	fmt.Fprintf(w, "\n%s\n", h.table())
}

// fill returns page with the text between each pair of markers replaced.
func (r report) fill(page string) (string, error) {
	for _, section := range []struct{ name, text string }{
		{"machine", r.machine + "\n"},
		{"speed", "![Time taken, as a multiple of inhaul's](" + chartFile + ")\n\n" + r.speedTable()},
		{"hangs", r.hangs.table() + "\n" + r.containerHangs.table()},
		{"method", r.methodTable()},
	} {
		begin, end := "<!-- bench:"+section.name+" -->\n", "<!-- /bench:"+section.name+" -->"
		before, rest, _ := strings.Cut(page, begin)
		_, after, ok := strings.Cut(rest, end)
		if !ok {
			return "", fmt.Errorf("it lacks the lines %s and %s", strings.TrimSpace(begin), end)
		}
		page = before + begin + "\n" + section.text + "\n" + end + after
	}
	return page, nil
}

// filled reads the page at path, and returns it filled.
func (r report) filled(path string) (string, error) {
	old, err := os.ReadFile(path)
	if err != nil {
		return "", err
	}
	page, err := r.fill(string(old))
	if err != nil {
		return "", fmt.Errorf("%s: %w", path, err)
	}
	return page, nil
}

func (r report) write(path string) error {
	page, err := r.filled(path)
	if err != nil {
		return err
	}
	return errors.Join(os.WriteFile(path, []byte(page), 0o644),
		os.WriteFile(filepath.Join(filepath.Dir(path), chartFile), []byte(chart(r.results)), 0o644))
}
