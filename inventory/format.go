package inventory

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"strings"

	"github.com/inhaul/inhaul/internal/ansible/vardata"
	"github.com/inhaul/inhaul/internal/ansible/vault"
	"github.com/inhaul/inhaul/internal/text/textfile"
)

// readStatic picks the format as Ansible does: a file that may be YAML by its
// name is YAML if it holds a mapping, and everything else is INI.
func (l *loader) readStatic(ctx context.Context, data []byte) error {
	text, ok, err := l.decode(data)
	if !ok {
		return err
	}
	if firstLine(text) == "" {
		l.warn("the file is empty")
		return nil
	}
	ext := strings.ToLower(filepath.Ext(strings.TrimLeft(filepath.Base(l.at.file), ".")))
	if ext == ".toml" {
		return l.needsAnsible("TOML inventories are not supported")
	}
	var yamlErr error
	if isYAMLExt(ext) && (ext != "" || mayBeMapping(firstLine(text))) {
		var doc vardata.Document
		doc, yamlErr = l.parse(text)
		if top, ok := doc.Value.(*vardata.Map); ok && yamlErr == nil {
			return l.readDocument(ctx, doc, top)
		}
		if yamlErr == nil && doc.Value == nil {
			return nil
		} else if yamlErr == nil {
			yamlErr = vardata.Errorf(1, "an inventory is a mapping of groups, not %s", vardata.Kind(doc.Value))
		}
		if looksLikeYAML(text) {
			return yamlErr
		}
	}
	switch err := l.readINI(text); {
	case err == nil:
		return nil
	case strings.HasPrefix(text, "#!"):
		return fmt.Errorf("%w; if this is a script, make it executable", err)
	case looksLikeYAML(text):
		return fmt.Errorf("%w; if this is YAML, give it a name that ends in .yml", err)
	case yamlErr != nil && ext != "":
		return yamlErr
	default:
		return err
	}
}

func isYAMLExt(ext string) bool {
	return ext == "" || ext == ".yml" || ext == ".yaml" || ext == ".json"
}

// parse reads YAML or JSON. Ansible reads faulty JSON as YAML, where values can
// mean something else, so that earns a warning.
func (l *loader) parse(text string) (vardata.Document, error) {
	doc, err := vardata.Parse(text)
	if !doc.JSON && strings.EqualFold(filepath.Ext(l.at.file), ".json") && (err != nil || strings.HasPrefix(firstLine(text), "{")) {
		_, jsonErr := vardata.JSON(text)
		if err != nil {
			return doc, jsonErr
		}
		if e, ok := errors.AsType[*vardata.Error](jsonErr); ok {
			l.warn("%w", vardata.Errorf(e.Line, "%w, so it was read as YAML", e.Err))
		}
	}
	return doc, err
}

// firstLine returns the first line that is neither empty nor a comment.
func firstLine(text string) string {
	for line := range strings.Lines(text) {
		line = strings.TrimSpace(line)
		if line != "" && line[0] != '#' {
			return line
		}
	}
	return ""
}

// mayBeMapping spares most INI files a pass through the YAML parser.
func mayBeMapping(firstLine string) bool {
	return strings.IndexAny(firstLine, "-{?%&!") == 0 || strings.HasSuffix(firstLine, ":") ||
		strings.Contains(firstLine, ": ") || strings.Contains(firstLine, ":\t")
}

// looksLikeYAML reports whether text starts in a way that no INI file does.
// Without this, JSON that was cut short would be read as a host called "{".
func looksLikeYAML(text string) bool {
	words := strings.Fields(firstLine(text))
	if len(words) == 0 || words[0][0] == ';' {
		return false
	}
	return words[0] == "---" || words[0] == "-" || words[0][0] == '{' || strings.HasSuffix(words[0], ":")
}

// decode returns the text of the file at l.at, decrypted if need be. It is not
// ok after an error, or if the file has to be skipped for want of a password.
func (l *loader) decode(data []byte) (text string, ok bool, err error) {
	if text, err = textfile.Decode(data); err != nil {
		return "", false, err
	}
	locked := len(l.config.passwords) == 0
	if !vault.Encrypted(text) {
		if locked && strings.Contains(text, "$ANSIBLE_VAULT;") {
			l.warn("it has encrypted values, and no vault password was given: hosts that need one will fail")
		}
		return text, true, nil
	}
	if locked && l.vaultPasswordErr != nil {
		return "", false, fmt.Errorf("it is encrypted, and the vault password is missing: %s", l.vaultPasswordErr.Error())
	}
	if locked {
		l.warn("skipped: %w", vault.ErrNoPassword)
		if l.lockedFile == "" {
			l.lockedFile = l.at.file
		}
		return "", false, nil
	}
	if data, err = vault.Decrypt(text, l.config.vaultPasswords()); err != nil {
		return "", false, err
	}
	l.openedVault = true
	text, err = textfile.Decode(data)
	l.at.encrypted = err == nil
	return text, err == nil, err
}
