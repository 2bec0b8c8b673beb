package memtransport

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"
)

// accountName is the inverse of accountID. It returns "" for a number that has no name.
// The caller holds mu.
func (d disk) accountName(database string, id int) string {
	_, n, err := d.find("open", database, true)
	if err != nil && id == 0 {
		return "root"
	} else if err != nil {
		known, _ := d.accountNames.Load(id)
		name, _ := known.(string)
		return name
	}
	for line := range strings.Lines(n.content()) {
		if fields := strings.Split(strings.TrimSpace(line), ":"); len(fields) > 2 && fields[2] == strconv.Itoa(id) {
			return fields[0]
		}
	}
	return ""
}

// chown sets the user and the group that are not empty. It takes mu.
func (d disk) chown(name, user, group string) error {
	uid, userErr := d.accountNumber("/etc/passwd", user)
	gid, groupErr := d.accountNumber("/etc/group", group)
	d.mu.Lock()
	defer d.mu.Unlock()
	at, old, err := d.find("chown", name, true)
	if err := cmp.Or(err, userErr, groupErr); err != nil {
		return err
	}
	changed := *old
	if user != "" {
		changed.owner.UID = uid
	}
	if group != "" {
		changed.owner.GID = gid
	}
	d.set(d.host, at, &changed)
	return nil
}

// accountNumber returns the number that a name or a number stands for.
func (d disk) accountNumber(database, account string) (int, error) {
	if id, err := strconv.Atoi(account); err == nil || account == "" {
		return id, nil
	}
	if id, ok := d.accountID(database, account); ok {
		return id, nil
	}
	return 0, fmt.Errorf("%s has no %q", database, account)
}
