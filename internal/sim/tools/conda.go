package tools

import (
	"context"
	"io"
	"os"
	"os/exec"
	"path/filepath"
)

// installFromConda takes the programs out of conda-forge's packages, each of which is given as name=version.
func installFromConda(ctx context.Context, micromamba, work string, packages []string, programs []program, progress io.Writer) error {
	prefix := filepath.Join(work, "env")
	cmd := exec.CommandContext(ctx, micromamba, append([]string{
		"create", "--yes", "--quiet", "--root-prefix", filepath.Join(work, "mamba"), "--prefix", prefix,
		"--override-channels", "--channel", "conda-forge",
	}, packages...)...)
	// The environment is thrown away, so it does not belong in the user's list of them.
	cmd.Env = append(os.Environ(), "MAMBA_REGISTER_ENVS=false")
	if err := run(ctx, cmd, progress); err != nil {
		return err
	}
	for _, p := range programs {
		file, err := filepath.EvalSymlinks(filepath.Join(prefix, "bin", p.name))
		if err != nil {
			return err
		}
		if err := os.Rename(file, filepath.Join(work, "bin", p.name)); err != nil {
			return err
		}
	}
	return nil
}
