// Package kwok embeds the simulator's files, so that a binary needs no checkout.
package kwok

import "embed"

// Files is this folder. Its layout is the simulator's own business, and changes between releases.
//
//go:embed tools.mod tools.sum stages scenarios comparisons
var Files embed.FS
