package inventory_test

import (
	"context"
	"fmt"
	"log"
	"strings"
	"testing/fstest"

	"github.com/inhaul/inhaul/inventory"
)

func ExampleLoad() {
	fsys := fstest.MapFS{
		"hosts.ini":          {Data: []byte("gate ansible_host=192.0.2.1\n[web]\nweb[1:3] ansible_port=2222\n")},
		"group_vars/web.yml": {Data: []byte(`ansible_ssh_common_args: "-J {{ hostvars.gate.ansible_host }}"`)},
	}
	inv, err := inventory.Load(context.Background(), []string{"hosts.ini"}, inventory.WithFS(fsys))
	if err != nil {
		log.Fatal(err)
	}
	hosts, err := inv.Select("web:!web2")
	if err != nil {
		log.Fatal(err)
	}
	for _, h := range hosts {
		fmt.Println(h.Name, h.Port, h.SSHArgs, h.Groups())
	}
	// Output:
	// web1 2222 -J 192.0.2.1 [all web]
	// web3 2222 -J 192.0.2.1 [all web]
}

func ExampleBuilder() {
	var b inventory.Builder
	b.AddHost(inventory.Host{Name: "db1", Address: "192.0.2.5"}, map[string]any{"primary": true}, "db")
	b.AddGroup("prod", map[string]any{"ansible_user": "deploy", "ansible_password": "hunter2"}, "db")
	inv, err := b.Build()
	if err != nil {
		log.Fatal(err)
	}
	h, _ := inv.Host("db1")
	fmt.Println(h.User, h.Vars())
	// Output: deploy map[ansible_host:192.0.2.5 ansible_password:<redacted> ansible_user:deploy primary:true]
}

func ExampleParseHosts() {
	hosts, err := inventory.ParseHosts("web[1-2],deploy@db:2222")
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(hosts, hosts[2].User, hosts[2].Address, hosts[2].Port)
	// Output: [web1 web2 deploy@db:2222] deploy db 2222
}

func ExampleFoldNames() {
	fmt.Println(inventory.FoldNames([]string{"web3", "web1", "web2", "web7", "db"}))
	// Output: db,web[1-3,7]
}

func ExampleWithAnsibleConfig() {
	repository := fstest.MapFS{
		"ansible.cfg":        {Data: []byte("[defaults]\ninventory = site/hosts\nremote_user = ops\n")},
		"site/hosts":         {Data: []byte("[web]\nweb1\nweb2 ansible_user=deploy\n")},
		"group_vars/web.yml": {Data: []byte("ansible_port: 2222\n")},
	}
	inv, err := inventory.Load(context.Background(), nil, inventory.WithAnsibleConfig("ansible.cfg"), inventory.WithFS(repository))
	if err != nil {
		log.Fatal(err)
	}
	for _, h := range inv.Hosts() {
		fmt.Println(h.Name, h.User, h.Port)
	}
	// Output:
	// web1 ops 2222
	// web2 deploy 2222
}

func ExampleWithSkipBadSources() {
	fsys := fstest.MapFS{"site/hosts": {Data: []byte("web1\n")}, "site/notes": {Data: []byte("not an inventory\n")}}
	inv, err := inventory.Load(context.Background(), []string{"site"}, inventory.WithSkipBadSources(), inventory.WithFS(fsys))
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(inv.Hosts(), len(inv.Warnings()))
	// Output: [web1] 1
}

func ExampleReadHosts() {
	hosts, err := inventory.ReadHosts(strings.NewReader("# rack 1\nweb[1-2]\ndb # the primary\n"))
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(hosts)
	// Output: [web1 web2 db]
}
