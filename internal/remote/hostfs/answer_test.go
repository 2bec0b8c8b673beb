package hostfs

import (
	"slices"
	"strings"
	"testing"
)

func FuzzAnswers(f *testing.F) {
	f.Add("81a4/3/1700000000/0/50/root/UNKNOWN/12/./a\nb/\n41ed/0/-1/7/7/(7)/7/13/./c/\nN0 NN1 ls: Permission deniedN")
	f.Add("81a4/3/1/0/0/root/root/12/./../\nN0 NN0 N")
	f.Fuzz(func(t *testing.T, output string) {
		r := Request{Verb: List, Operands: []string{"/a", "/b"}, nonce: "N"}
		answers, err := r.ParseAnswers([]byte(output))
		if err != nil {
			return
		}
		if len(answers) != 2 {
			t.Fatalf("got %d answers", len(answers))
		}
		records, _ := ParseRecords(answers[0].Output)
		for _, record := range records {
			if record.Name == "" || record.Name == ".." || strings.Contains(record.Name, "/") || record.Size < 0 {
				t.Errorf("got %#v", record)
			}
			again, err := ParseRecords([]byte(record.String()))
			if err != nil || !slices.EqualFunc(again, []Record{record}, func(a, b Record) bool { return a.Name == b.Name && a.Mode == b.Mode }) {
				t.Errorf("%#v reads back as %#v, %v", record, again, err)
			}
		}
	})
}
