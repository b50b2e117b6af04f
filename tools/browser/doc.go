// Package browser tests the daemon's page in headless Chromium. It is a module
// of its own to keep the driver out of the daemon's.
package browser
