// A stand-in for @pulumi/command's plugin, for machines whose Go proxy does not serve its module.
// It serves local.Command as version 1.2.1 does, faults included, and refuses all that it does not model.
package main

import (
	"context"
	"fmt"
	"log"
	"time"

	"github.com/blang/semver"
	"github.com/pulumi/pulumi/pkg/v3/resource/provider"
	"github.com/pulumi/pulumi/sdk/v3/go/common/resource"
	"github.com/pulumi/pulumi/sdk/v3/go/common/resource/plugin"
	rpc "github.com/pulumi/pulumi/sdk/v3/proto/go"
)

var inputTypes = map[resource.PropertyKey]string{
	"create": "string", "update": "string", "delete": "string", "stdin": "string", "dir": "string", "logging": "string",
	"interpreter": "[]", "triggers": "[]", "environment": "object", "addPreviousOutputInEnv": "bool",
}

type commands struct {
	plugin.UnimplementedProvider
	engine    *provider.HostClient
	running   context.Context
	interrupt context.CancelFunc
}

func (*commands) GetPluginInfo(context.Context) (plugin.PluginInfo, error) {
	return plugin.PluginInfo{Version: &semver.Version{Major: 1, Minor: 2, Patch: 1}}, nil
}

func (*commands) Configure(context.Context, plugin.ConfigureRequest) (plugin.ConfigureResponse, error) {
	return plugin.ConfigureResponse{}, nil
}

func (c *commands) SignalCancellation(context.Context) error {
	c.interrupt()
	return nil
}

func (*commands) Check(_ context.Context, req plugin.CheckRequest) (response plugin.CheckResponse, err error) {
	if req.URN.Type() != "command:local:Command" {
		return response, fmt.Errorf("the stand-in command plugin has no %s", req.URN.Type())
	}
	for name, value := range req.News {
		if value = reveal(value); !value.IsComputed() && !value.IsNull() && value.TypeString() != inputTypes[name] {
			response.Failures = append(response.Failures, plugin.CheckFailure{Property: name, Reason: "unknown input, or the wrong type"})
		}
	}
	response.Properties = req.News
	return response, nil
}

// Diff makes a change to `triggers` a replacement, and any other an update.
func (*commands) Diff(_ context.Context, req plugin.DiffRequest) (plugin.DiffResponse, error) {
	diff := req.OldInputs.Diff(req.NewInputs)
	if diff == nil {
		return plugin.DiffResponse{Changes: plugin.DiffNone}, nil
	}
	response := plugin.DiffResponse{Changes: plugin.DiffSome, DetailedDiff: plugin.NewDetailedDiffFromObjectDiff(diff, false)}
	for path, change := range response.DetailedDiff {
		if parsed, _ := resource.ParsePropertyPath(path); parsed[0] == "triggers" {
			response.DetailedDiff[path] = change.ToReplace()
		}
	}
	return response, nil
}

func (c *commands) Create(_ context.Context, req plugin.CreateRequest) (plugin.CreateResponse, error) {
	id, _ := resource.NewUniqueHexID(req.Name, 8, 0)
	state, err := c.step(req.URN, req.Properties, "create", req.Preview, req.Timeout)
	return plugin.CreateResponse{ID: id, Properties: state}, err
}

func (c *commands) Update(_ context.Context, req plugin.UpdateRequest) (plugin.UpdateResponse, error) {
	state, verb := req.NewInputs.Copy(), resource.PropertyKey("create")
	state["stdout"], state["stderr"] = req.OldOutputs["stdout"], req.OldOutputs["stderr"]
	if state.HasValue("update") {
		verb = "update"
	}
	state, err := c.step(req.URN, state, verb, req.Preview, req.Timeout)
	return plugin.UpdateResponse{Properties: state}, err
}

func (c *commands) Delete(_ context.Context, req plugin.DeleteRequest) (plugin.DeleteResponse, error) {
	_, err := c.step(req.URN, req.Outputs, "delete", false, req.Timeout)
	return plugin.DeleteResponse{}, err
}

func (*commands) Read(_ context.Context, req plugin.ReadRequest) (plugin.ReadResponse, error) {
	return plugin.ReadResponse{ReadResult: plugin.ReadResult{ID: req.ID, Inputs: req.Inputs, Outputs: req.State}}, nil
}

// step runs the script under `verb`, if there is one. Its output is never secret, whatever its inputs are.
func (c *commands) step(urn resource.URN, state resource.PropertyMap, verb resource.PropertyKey, preview bool, seconds float64) (resource.PropertyMap, error) {
	state = state.Copy()
	if preview {
		unknown := resource.MakeComputed(resource.NewProperty(""))
		state["stdout"], state["stderr"] = unknown, unknown
		return state, nil
	}
	stdout, stderr := text(state["stdout"]), text(state["stderr"])
	if state.HasValue(verb) {
		ctx, stop := context.WithCancel(c.running)
		defer stop()
		if seconds > 0 {
			defer time.AfterFunc(time.Duration(seconds*float64(time.Second)), stop).Stop()
		}
		var err error
		status := func(line string) { _ = c.engine.LogStatus(ctx, "info", urn, line) }
		if stdout, stderr, err = run(ctx, text(state[verb]), state, status); err != nil {
			return nil, err
		}
	}
	state["stdout"], state["stderr"] = resource.NewProperty(stdout), resource.NewProperty(stderr)
	return state, nil
}

// server declares its diffs detailed, which the SDK's wrapper leaves out.
type server struct{ rpc.ResourceProviderServer }

func (s server) Diff(ctx context.Context, req *rpc.DiffRequest) (*rpc.DiffResponse, error) {
	response, err := s.ResourceProviderServer.Diff(ctx, req)
	if err == nil {
		response.HasDetailedDiff = true
	}
	return response, err
}

func main() {
	if err := provider.Main("command", func(engine *provider.HostClient) (rpc.ResourceProviderServer, error) {
		running, interrupt := context.WithCancel(context.Background())
		return server{plugin.NewProviderServer(&commands{engine: engine, running: running, interrupt: interrupt})}, nil
	}); err != nil {
		log.Fatal(err)
	}
}
