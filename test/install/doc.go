// Package install holds only tests: of the packages, and of the daemon as they
// install it, in guests that have systemd as process 1. They need the build tag lab.
package install
