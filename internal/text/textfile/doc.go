// Package textfile reads text files as people save them, within a size limit
// and without waiting on anything that is not a regular file.
package textfile
