package main

import (
	"errors"
	"strings"
)

// errorJSON is how --json shows an error.
type errorJSON struct {
	Error string `json:"error,omitempty"`
}

// printedAsJSON marks an error that the command's own JSON already holds.
type printedAsJSON struct{ error }

// printErrorJSON gives a script that asked for JSON one document to read, whatever went wrong.
func printErrorJSON(args []string, err error) {
	if _, done := errors.AsType[printedAsJSON](err); wantsJSON(args) && !done {
		_ = printJSON(errorJSON{err.Error()}) // standard error has the error too
	}
}

// wantsJSON reads the arguments itself, since kingpin stops at the first that is wrong.
func wantsJSON(args []string) (wanted bool) {
	for _, arg := range args {
		switch name, _, _ := strings.Cut(arg, "="); name {
		case "--":
			return wanted
		case "--json":
			wanted = true
		case "--no-json":
			wanted = false
		}
	}
	return wanted
}
