package plugin

import "testing"

// BenchmarkStatus is apart from BenchmarkRender, whose file also has to compile in the release.
func BenchmarkStatus(b *testing.B) {
	status := func(s *snapshot) (result, error) { return s.status(), nil }
	b.Run("static", func(b *testing.B) { render(b, largeStatic, status) })
	b.Run("dynamic", func(b *testing.B) { render(b, largeDynamic, status) })
}
