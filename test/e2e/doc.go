// Package e2e holds the tests that run the built daemon over Soft-RoCE. They need
// the build tag lab. They share one lab of four guests, run one at a time, and each
// leave it as they found it.
//
// A test takes guests with nodes, runs commands with run, and breaks things with
// change or fault. The end of the test stops its daemons and undoes its changes.
package e2e
