package transport

import "strings"

// Attributes is a set of a file's attributes.
type Attributes uint8

// The attributes.
const (
	AttrMode  Attributes = 1 << iota // its permissions
	AttrTime                         // its time of modification
	AttrOwner                        // its user or its group
	AttrACL                          // its access control list or its security label
)

const attributeNames = "mode,time,owner,acl"

// String returns the names of the attributes with commas between them, such as "mode,time".
func (a Attributes) String() string {
	var names []string
	for bit, name := range strings.Split(attributeNames, ",") {
		if a&(1<<bit) != 0 {
			names = append(names, name)
		}
	}
	return strings.Join(names, ",")
}

// MarshalText returns what String does.
func (a Attributes) MarshalText() ([]byte, error) { return []byte(a.String()), nil }

// UnmarshalText reads what MarshalText wrote, and skips names that it does not know.
func (a *Attributes) UnmarshalText(text []byte) error {
	*a = 0
	for bit, name := range strings.Split(attributeNames, ",") {
		if strings.Contains(","+string(text)+",", ","+name+",") {
			*a |= 1 << bit
		}
	}
	return nil
}
