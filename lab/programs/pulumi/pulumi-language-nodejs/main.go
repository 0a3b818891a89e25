// A stand-in for Pulumi's Node.js language host, for machines whose Go proxy does not serve its module.
// It only starts @pulumi/pulumi's own runner: no `pulumi install`, `pulumi package` or plugin discovery.
package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log"
	"os"
	"os/exec"
	"os/signal"
	"strings"
	"time"

	"github.com/pulumi/pulumi/sdk/v3/go/common/util/rpcutil"
	rpc "github.com/pulumi/pulumi/sdk/v3/proto/go"
	"google.golang.org/grpc"
	"google.golang.org/protobuf/types/known/emptypb"
)

// The runner exits with this code after it has reported the error itself.
const alreadyReported = 32

type host struct {
	rpc.UnimplementedLanguageRuntimeServer
	engine string
}

func (host) GetPluginInfo(context.Context, *emptypb.Empty) (*rpc.PluginInfo, error) {
	return &rpc.PluginInfo{}, nil
}

func (host) GetRequiredPackages(context.Context, *rpc.GetRequiredPackagesRequest) (*rpc.GetRequiredPackagesResponse, error) {
	return &rpc.GetRequiredPackagesResponse{}, nil
}

func (h host) Run(ctx context.Context, req *rpc.RunRequest) (*rpc.RunResponse, error) {
	options := req.Info.Options.AsMap()
	option := func(name, fallback string) string {
		if value, ok := options[name]; ok {
			return fmt.Sprint(value)
		}
		return fallback
	}
	find := exec.Command("node", "-p", `require.resolve("@pulumi/pulumi/cmd/run")`)
	find.Dir = req.Info.ProgramDirectory
	runner, err := find.Output()
	if err != nil {
		return &rpc.RunResponse{Error: "@pulumi/pulumi is not installed in " + find.Dir}, nil
	}
	config := []byte("{}")
	if req.Config != nil {
		config, _ = json.Marshal(req.Config)
	}
	secretKeys, _ := json.Marshal(append([]string{}, req.ConfigSecretKeys...))
	args := append(strings.Fields(option("nodeargs", "")), strings.TrimSpace(string(runner)),
		"--monitor", req.MonitorAddress, "--engine", h.engine, "--organization", req.Organization,
		"--project", req.Project, "--root-directory", req.Info.RootDirectory, "--stack", req.Stack, "--pwd", req.Pwd,
		fmt.Sprint("--dry-run=", req.DryRun), fmt.Sprint("--parallel=", req.Parallel), req.Info.EntryPoint)
	node := exec.CommandContext(ctx, "node", args...)
	node.Cancel, node.WaitDelay = func() error { return node.Process.Signal(os.Interrupt) }, 5*time.Second
	node.Dir, node.Stdout, node.Stderr = req.Info.ProgramDirectory, os.Stdout, os.Stderr
	node.Env = append(os.Environ(), "PULUMI_CONFIG="+string(config), "PULUMI_CONFIG_SECRET_KEYS="+string(secretKeys),
		"PULUMI_NODEJS_TYPESCRIPT="+option("typescript", "true"))
	if path := option("tsconfig", ""); path != "" {
		node.Env = append(node.Env, "PULUMI_NODEJS_TSCONFIG_PATH="+path)
	}
	var exit *exec.ExitError
	if err := node.Run(); errors.As(err, &exit) && exit.ExitCode() == alreadyReported {
		return &rpc.RunResponse{Bail: true}, nil
	} else if err != nil {
		return &rpc.RunResponse{Error: "the program failed: " + err.Error()}, nil
	}
	return &rpc.RunResponse{}, nil
}

func main() {
	engine := os.Args[len(os.Args)-1]
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	if err := rpcutil.Healthcheck(ctx, engine, time.Second, stop); err != nil {
		log.Fatal(err)
	}
	server, err := rpcutil.ServeWithOptions(rpcutil.ServeOptions{Init: func(s *grpc.Server) error {
		rpc.RegisterLanguageRuntimeServer(s, host{engine: engine})
		return nil
	}})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(server.Port)
	<-ctx.Done()
}
