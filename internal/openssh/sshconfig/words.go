package sshconfig

import (
	"errors"
	"strings"
)

const blanks = " \t\r\n"

var errOpenQuote = errors.New("a quote is not closed")

// SplitArgs splits s into words as Python's shlex.split does, which is how
// Ansible reads its ssh arguments. Nothing is expanded, and # starts no comment.
func SplitArgs(s string) ([]string, error) {
	var w wordList
	for i := 0; i < len(s); i++ {
		c := s[i]
		if c == '\\' && w.quote != '\'' {
			i++
			if i == len(s) {
				return nil, errors.New("a backslash at the end escapes nothing")
			}
			if w.quote == '"' && s[i] != '"' && s[i] != '\\' {
				w.add('\\')
			}
			w.add(s[i])
			continue
		}
		w.feed(c, blanks)
	}
	return w.finish()
}

// JoinArgs quotes words so that [SplitArgs], or a POSIX shell, gives them back.
func JoinArgs(words []string) string {
	needsQuotes := func(r rune) bool { return !isAlphanumeric(r) && !strings.ContainsRune("@%+=:,./-_", r) }
	quoted := make([]string, len(words))
	for i, word := range words {
		if word == "" || strings.ContainsFunc(word, needsQuotes) {
			word = "'" + strings.ReplaceAll(word, "'", `'"'"'`) + "'"
		}
		quoted[i] = word
	}
	return strings.Join(quoted, " ")
}

// splitValue splits the arguments of an ssh_config line. There a backslash
// escapes only a quote, itself or a bare space, and a word that starts with # ends the line.
func splitValue(s string) ([]string, error) {
	var w wordList
	for i := 0; i < len(s) && (w.inWord || s[i] != '#'); i++ {
		if s[i] == '\\' && i+1 < len(s) {
			if next := s[i+1]; next == '\'' || next == '"' || next == '\\' || next == ' ' && w.quote == 0 {
				w.add(next)
				i++
				continue
			}
		}
		w.feed(s[i], " \t")
	}
	return w.finish()
}

// A wordList gathers words from text with single and double quotes.
type wordList struct {
	words  []string
	word   []byte
	inWord bool // tells an empty quoted word from none
	quote  byte
}

func (w *wordList) add(c byte) {
	w.word, w.inWord = append(w.word, c), true
}

func (w *wordList) feed(c byte, separators string) {
	switch {
	case w.quote != 0 && c == w.quote:
		w.quote = 0
	case w.quote != 0:
		w.add(c)
	case c == '\'' || c == '"':
		w.quote, w.inWord = c, true
	case strings.IndexByte(separators, c) >= 0:
		w.endWord()
	default:
		w.add(c)
	}
}

func (w *wordList) endWord() {
	if w.inWord {
		w.words = append(w.words, string(w.word))
		w.word, w.inWord = w.word[:0], false
	}
}

func (w *wordList) finish() ([]string, error) {
	if w.quote != 0 {
		return nil, errOpenQuote
	}
	w.endWord()
	return w.words, nil
}

// cutKeyword splits a line after its first word, which ends at a blank, at
// one equals sign, or with a pair of double quotes.
func cutKeyword(line string) (word, rest string, err error) {
	i := strings.IndexAny(line, blanks+`"=`)
	if i < 0 {
		return line, "", nil
	}
	word, rest = line[:i], line[i+1:]
	switch line[i] {
	case '"':
		quoted, after, closed := strings.Cut(rest, `"`)
		if !closed {
			return "", "", errOpenQuote
		}
		word, rest = word+quoted, after
	case '=':
	default:
		rest = strings.TrimPrefix(strings.TrimLeft(rest, blanks), "=")
	}
	return word, strings.TrimLeft(rest, blanks), nil
}

func isAlphanumeric(r rune) bool {
	return 'a' <= r && r <= 'z' || 'A' <= r && r <= 'Z' || '0' <= r && r <= '9'
}
