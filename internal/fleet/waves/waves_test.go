package waves_test

import (
	"math"
	"slices"
	"strconv"
	"strings"
	"testing"

	"go.uber.org/goleak"
	"pgregory.net/rapid"

	"github.com/inhaul/inhaul/internal/fleet/waves"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func TestSplit(t *testing.T) {
	for _, c := range []struct {
		list  string
		total int
		want  []int
	}{
		{"", 5, []int{5}},
		{"1", 0, nil},
		{"1,2", 6, []int{1, 2, 2, 1}},
		{" 1 , 30% ", 11, []int{1, 3, 3, 3, 1}},
		{"1%", 3, []int{1, 1, 1}},
		{"2,100%", 7, []int{2, 5}},
		{"1," + strconv.Itoa(math.MaxInt), 4, []int{1, 3}},
	} {
		sizes, err := waves.Parse(c.list)
		if err != nil {
			t.Fatal(err)
		}
		var got []int
		for _, span := range waves.Split(c.total, sizes) {
			got = append(got, span.End-span.Start)
		}
		if !slices.Equal(got, c.want) {
			t.Errorf("%q of %d: got %v, want %v", c.list, c.total, got, c.want)
		}
	}
}

func TestParseRefuses(t *testing.T) {
	for list, want := range map[string]string{
		"0": "at least one", "0%": "at least one", "-1": "at least one", "101%": "101%", "-5%": "-5%",
		"1,,2": `""`, "2.5%": `"2.5%"`, "half": `"half"`, "%": `"%"`,
	} {
		if _, err := waves.Parse(list); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want an error with %s", list, err, want)
		}
	}
	if (waves.Size{Hosts: 1, Percent: 1}).Validate() == nil {
		t.Error("a size with both fields is valid")
	}
}

func TestExceeded(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		tolerated := rapid.IntRange(0, 50).Draw(t, "tolerated")
		if waves.Exceeded(tolerated, tolerated) != nil || waves.Exceeded(tolerated+1, tolerated) == nil || waves.Exceeded(tolerated, -1) != nil {
			t.Error("the threshold is not at one more failure than is tolerated")
		}
	})
}

func FuzzEveryHostIsInOneWave(f *testing.F) {
	f.Add("1,10%", uint8(40))
	f.Add("100%,3", uint8(1))
	f.Fuzz(func(t *testing.T, list string, total uint8) {
		sizes, err := waves.Parse(list)
		if err != nil {
			return
		}
		next := 0
		for _, span := range waves.Split(int(total), sizes) {
			if span.Start != next || span.End <= next {
				t.Fatalf("%v follows %d", span, next)
			}
			next = span.End
		}
		if next != int(total) {
			t.Fatalf("the waves end at %d of %d", next, total)
		}
	})
}
