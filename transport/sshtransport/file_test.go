package sshtransport

import (
	"strings"
	"testing"

	"github.com/inhaul/inhaul/internal/testing/lab"
	"github.com/inhaul/inhaul/transport/transporttest"
)

func TestFileConformance(t *testing.T) {
	busybox := map[string]string{}
	for tool := range strings.FieldsSeq("chmod dd ln ls mkdir mv readlink rm rmdir sha256sum stat touch") {
		busybox["/usr/local/bin/"+tool] = "#!/bin/sh\nexec busybox " + tool + ` "$@"` + "\n"
	}
	for name, options := range map[string]lab.Options{
		"SFTP":     {},
		"dropbear": {Kind: lab.Dropbear},
		"bash":     {NoSFTP: true, BinSh: lab.Bash},
		"busybox":  {Kind: lab.OpenSSHNew, NoSFTP: true, Shell: lab.Ash, BinSh: lab.Ash, Files: busybox, Hide: []string{"openssl"}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := lab.Start(t, options)
			transporttest.RunFiles(t, trusting(t, &s.Endpoint), s.Host("web"))
			s.WaitNoProcesses(t)
			if left := s.MustRun(t, "find /tmp -name 'transporttest-*'"); left != "" {
				t.Errorf("the suite left %s", left)
			}
		})
	}
}
