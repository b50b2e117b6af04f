// Package fabric tests the naming of cables and switches on a leaf-spine lab. The tests need the build tags lab and long.
package fabric
