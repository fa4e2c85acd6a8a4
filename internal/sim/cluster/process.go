package cluster

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"syscall"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
)

// A role is the name of a process's pid file and log.
type role string

const (
	etcd              role = "etcd"
	apiServer         role = "kube-apiserver"
	controllerManager role = "kube-controller-manager"
	scheduler         role = "kube-scheduler"
	kwokController    role = "kwok-controller"

	kwokctl    role = "kwokctl"
	controller role = "karpenter-kwok"
	companion  role = "scaledown-companion"
	watchdog   role = "watchdog"
)

// components are the processes that kwokctl starts.
var components = []role{etcd, apiServer, controllerManager, scheduler, kwokController}

// A process is known by its pid file. Ids get reused, so one counts only while its command line names the
// cluster's folder.
type process struct {
	role         role
	dir          folder
	pidFile, log string
}

func (f folder) own(r role) process {
	return process{role: r, dir: f, pidFile: f.path(string(r) + ".pid"), log: f.path(string(r) + ".log")}
}

func (f folder) component(r role) process {
	return process{role: r, dir: f, pidFile: f.kwokctl("pids", string(r)+".pid"), log: f.kwokctl("logs", string(r)+".log")}
}

// start runs cmd in a session of its own, out of reach of the terminal's signals. The channel reports its exit.
func (p process) start(cmd *exec.Cmd) (<-chan error, error) {
	log, err := os.OpenFile(p.log, os.O_CREATE|os.O_APPEND|os.O_WRONLY, 0o600)
	if err != nil {
		return nil, err
	}
	defer func() { _ = log.Close() }()
	cmd.Args[0] = p.dir.path(string(p.role))
	cmd.Stdout, cmd.Stderr = log, log
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	if err := cmd.Start(); err != nil {
		return nil, fmt.Errorf("starting %s: %w", p.role, err)
	}
	exited := make(chan error, 1)
	go func() {
		exited <- cmd.Wait()
		close(exited)
	}()
	if err := os.WriteFile(p.pidFile, []byte(strconv.Itoa(cmd.Process.Pid)), 0o600); err != nil {
		return nil, errors.Join(err, cmd.Process.Kill())
	}
	// The command line appears a moment after Start returns; until then kill would pass the process over.
	for start := time.Now(); !p.owns(cmd.Process.Pid) && len(exited) == 0; time.Sleep(time.Millisecond) {
		// A script loses the name that we know our processes by.
		if time.Since(start) > 30*time.Second {
			return nil, errors.Join(fmt.Errorf("%s cannot serve as %s; give the program itself, not a script", cmd.Path, p.role), syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL))
		}
	}
	return exited, nil
}

func (p process) pid() (id int, running bool) {
	data, err := os.ReadFile(p.pidFile)
	if err != nil {
		return 0, false
	}
	id, err = strconv.Atoi(strings.TrimSpace(string(data)))
	return id, err == nil && id > 1 && p.owns(id)
}

func (p process) owns(id int) bool {
	return strings.Contains(commandLine(id), string(p.dir)+string(filepath.Separator))
}

func (p process) running() bool {
	_, running := p.pid()
	return running
}

// died reports whether the process was started and is gone.
func (p process) died() bool {
	// One that has logged nothing may be too young to have a command line.
	if log, err := os.Stat(p.log); err != nil || log.Size() == 0 {
		return false
	}
	id, running := p.pid()
	return id != 0 && !running
}

func (p process) kill() error { return p.stop(syscall.SIGKILL, 30*time.Second) }

// stop signals the process and waits for it to end.
func (p process) stop(signal syscall.Signal, timeout time.Duration) error {
	id, running := p.pid()
	if !running || id == os.Getpid() {
		return nil
	}
	err := syscall.Kill(id, signal)
	if err == nil {
		err = wait.PollUntilContextTimeout(context.Background(), 5*time.Millisecond, timeout, true,
			func(context.Context) (bool, error) { return !p.owns(id), nil })
	}
	if err != nil && !errors.Is(err, syscall.ESRCH) {
		return fmt.Errorf("stopping %s (process %d): %w", p.role, id, err)
	}
	return nil
}

var errPortTaken = errors.New("its port was taken")

// exitError explains an early exit from what the process logged after offset. The log may not outlast the error.
func (p process) exitError(offset int64) error {
	data, _ := os.ReadFile(p.log)
	log := strings.TrimSpace(string(data[min(offset, int64(len(data))):]))
	if strings.Contains(log, syscall.EADDRINUSE.Error()) {
		return fmt.Errorf("%s exited: %w", p.role, errPortTaken)
	}
	// A bad flag or a panic is named at the start, most other failures at the end.
	const keep = 10
	lines := strings.Split(log, "\n")
	if len(lines) > 2*keep {
		log = strings.Join(lines[:keep], "\n") + "\n...\n" + strings.Join(lines[len(lines)-keep:], "\n")
	}
	return fmt.Errorf("%s exited:\n%s", p.role, log)
}

// commandLine is empty for a process that has ended, reaped or not.
func commandLine(id int) string {
	var line []byte
	if runtime.GOOS == "linux" {
		line, _ = os.ReadFile(fmt.Sprintf("/proc/%d/cmdline", id))
	} else {
		line, _ = exec.Command("ps", "-ww", "-o", "args=", "-p", strconv.Itoa(id)).Output()
	}
	return string(line)
}
