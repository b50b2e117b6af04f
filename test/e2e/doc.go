// Package e2e holds the tests that run the built daemon over Soft-RoCE. They
// share one lab of three guests, run one at a time, and each leave it as they
// found it.
package e2e
