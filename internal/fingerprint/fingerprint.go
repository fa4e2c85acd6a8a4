// Package fingerprint answers "has anything changed?" without keeping what was there before.
package fingerprint

import "hash/maphash"

var seed = maphash.MakeSeed()

// Sum stands for a collection of values in any order, since caches list objects in none. Two sums are combined with +.
// A Sum differs from one process to the next, so it must not be stored.
type Sum uint64

// Of returns the Sum of one value. A pointer in it counts by its address.
func Of[T comparable](value T) Sum { return Sum(maphash.Comparable(seed, value)) }

// OfEach returns the Sum of the keys of the items.
func OfEach[T any, K comparable](items []T, key func(T) K) (sum Sum) {
	for _, item := range items {
		sum += Of(key(item))
	}
	return sum
}
