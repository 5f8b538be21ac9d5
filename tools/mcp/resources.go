package mcp

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/pi-dsh/pi-dsh/internal/agent"
	"github.com/pi-dsh/pi-dsh/internal/leaf/text"
)

// The tools have the names and arguments that Pi, Codex and OpenCode give them, which models know.
const readResourceName = "read_mcp_resource"

type listArgs struct {
	Server string `json:"server,omitempty" doc:"Default: every server"`
	Cursor string `json:"cursor,omitempty" doc:"Continues that server's list"`
}

type readArgs struct {
	Server string `json:"server"`
	URI    string `json:"uri"`
}

// listedResource is a resource, or a template for the URIs of many.
type listedResource struct {
	Server      string `json:"server"`
	URI         string `json:"uri,omitempty"`
	URITemplate string `json:"uriTemplate,omitempty"`
	Name        string `json:"name"`
	Description string `json:"description,omitempty"`
	MIMEType    string `json:"mimeType,omitempty"`
}

type resourceList struct {
	Resources []listedResource `json:"resources,omitzero"`
	Templates []listedResource `json:"resourceTemplates,omitzero"`
	// NextCursor is for a list of one server; NextCursors, by server, for a list of all.
	NextCursor  string            `json:"nextCursor,omitempty"`
	NextCursors map[string]string `json:"nextCursors,omitempty"`
	Errors      []string          `json:"errors,omitempty"`
}

type resourcePage struct {
	items []listedResource
	next  string
}

// readResource is what a program gets from a read.
type readResource struct {
	Server   string                  `json:"server"`
	URI      string                  `json:"uri"`
	Contents []*sdk.ResourceContents `json:"contents"`
}

// isApp recognises the pages of MCP Apps, which are for a client that draws them.
func isApp(uri, mimeType string) bool {
	return strings.HasPrefix(uri, "ui://") || strings.Contains(mimeType, "profile=mcp-app")
}

func isReadable(r *sdk.Resource) bool { return r != nil && !isApp(r.URI, r.MIMEType) }

func isReadableTemplate(t *sdk.ResourceTemplate) bool {
	return t != nil && !isApp(t.URITemplate, t.MIMEType)
}

// resourceExposure is Hidden for a server that has no resources, or whose tools the user has all excluded.
func (s *server) resourceExposure() agent.Exposure {
	asOwnTool := &agent.Tool{Name: s.prefix() + readResourceName, Exposure: agent.Undeclared, Foreign: true}
	if !s.now().hasResources && !s.linksResources.Load() || !s.client.agent.WouldSelect(asOwnTool) {
		return agent.Hidden
	}
	exposure, _ := exposureOf(s.exposures()[0])
	return exposure
}

func (c *Client) resourceServers() []*server {
	return slices.DeleteFunc(slices.Clone(c.list()), func(s *server) bool { return s.resourceExposure() == agent.Hidden })
}

// resourceTools are as visible as the most visible server with resources. Without such a server there are none.
func (c *Client) resourceTools() []*agent.Tool {
	servers := c.resourceServers()
	if len(servers) == 0 {
		return nil
	}
	tools := []*agent.Tool{
		agent.NewTool("list_mcp_resources", "List the resources of MCP servers, such as files, schemas and documents.", agent.Harmless, c.listResources),
		agent.NewTool("list_mcp_resource_templates", "List the URI templates of resources that MCP servers do not list one by one.", agent.Harmless, c.listTemplates),
		agent.NewTool(readResourceName, "Read a resource of an MCP server.", agent.Harmless, c.readResource),
	}
	for _, t := range tools {
		t.Foreign, t.Source, t.OtherNames = true, readResourceName, c.namesAtServers
		if !c.named(t.Name) && !slices.ContainsFunc(servers, func(s *server) bool { return s.resourceExposure() == agent.Direct }) {
			t.Exposure = agent.Undeclared
		}
	}
	return tools
}

// namesAtServers lets a rule such as mcp__github__* cover that server's resources too.
func (c *Client) namesAtServers(call *agent.Call) (names []string) {
	in, _ := agent.Args[listArgs](call) // a call with other arguments does not run
	named, _ := c.resourceServer(in.Server)
	for _, s := range c.resourceServers() {
		if s == named || in.Server == "" {
			names = append(names, s.prefix()+call.Name)
		}
	}
	return names
}

func (c *Client) resourceServer(name string) (*server, error) {
	var names []string
	for _, s := range c.resourceServers() {
		if s.sameServer(Entry{Name: strings.TrimPrefix(name, "mcp__")}) || s.Name == name {
			return s, nil
		}
		names = append(names, s.Name)
	}
	return nil, fmt.Errorf("%q is not an MCP server with resources; use one of: %s", name, strings.Join(names, ", "))
}

func (c *Client) listResources(ctx context.Context, _ *agent.Call, in listArgs) (resourceList, error) {
	list, items, err := c.listPages(ctx, in, func(ctx context.Context, session *sdk.ClientSession, meta sdk.Meta) (page resourcePage, _ error) {
		listed, err := session.ListResources(ctx, &sdk.ListResourcesParams{Meta: meta, Cursor: in.Cursor})
		if err != nil {
			return page, err
		}
		for _, r := range listed.Resources {
			if isReadable(r) {
				page.items = append(page.items, listedResource{URI: r.URI, Name: cmp.Or(r.Title, r.Name), Description: r.Description, MIMEType: r.MIMEType})
			}
		}
		return resourcePage{page.items, listed.NextCursor}, nil
	})
	list.Resources = items
	return list, err
}

func (c *Client) listTemplates(ctx context.Context, _ *agent.Call, in listArgs) (resourceList, error) {
	list, items, err := c.listPages(ctx, in, func(ctx context.Context, session *sdk.ClientSession, meta sdk.Meta) (page resourcePage, _ error) {
		listed, err := session.ListResourceTemplates(ctx, &sdk.ListResourceTemplatesParams{Meta: meta, Cursor: in.Cursor})
		if err != nil {
			return page, unlessUnknownMethod(err)
		}
		for _, t := range listed.ResourceTemplates {
			if isReadableTemplate(t) {
				page.items = append(page.items, listedResource{URITemplate: t.URITemplate, Name: cmp.Or(t.Title, t.Name), Description: t.Description, MIMEType: t.MIMEType})
			}
		}
		return resourcePage{page.items, listed.NextCursor}, nil
	})
	list.Templates = items
	return list, err
}

// listPages gets one page from the named server, or the first page from each.
func (c *Client) listPages(
	ctx context.Context, in listArgs, send func(context.Context, *sdk.ClientSession, sdk.Meta) (resourcePage, error),
) (list resourceList, items []listedResource, _ error) {
	servers := c.resourceServers()
	if in.Server != "" {
		s, err := c.resourceServer(in.Server)
		if err != nil {
			return list, nil, err
		}
		servers = []*server{s}
	} else if in.Cursor != "" {
		return list, nil, errors.New("a cursor needs the server that gave it")
	}
	pages, failures := make([]resourcePage, len(servers)), make([]error, len(servers))
	var listing sync.WaitGroup
	for i, s := range servers {
		listing.Go(func() { pages[i], failures[i] = request[resourcePage]{send: send, readOnly: true}.to(ctx, s) })
	}
	listing.Wait()
	items, list.NextCursors = []listedResource{}, map[string]string{}
	for i, s := range servers {
		for _, item := range pages[i].items {
			item.Server, item.Description = s.Name, text.Clip(item.Description, 1000)
			items = append(items, item)
		}
		switch {
		case failures[i] != nil:
			list.Errors = append(list.Errors, failures[i].Error())
		case in.Server != "":
			list.NextCursor = pages[i].next
		case pages[i].next != "":
			list.NextCursors[s.Name] = pages[i].next
		}
	}
	if len(list.Errors) == len(servers) {
		return list, items, errors.Join(failures...)
	}
	return list, items, nil
}

func (c *Client) readResource(ctx context.Context, call *agent.Call, in readArgs) (agent.Result, error) {
	s, err := c.resourceServer(in.Server)
	if err != nil {
		return agent.Result{}, err
	}
	read, err := request[*sdk.ReadResourceResult]{readOnly: true, send: func(ctx context.Context, session *sdk.ClientSession, meta sdk.Meta) (*sdk.ReadResourceResult, error) {
		return session.ReadResource(ctx, &sdk.ReadResourceParams{Meta: meta, URI: in.URI})
	}}.to(ctx, s)
	if err != nil {
		return agent.Result{}, err
	}
	shown := content{server: s, agent: call.Agent}
	for _, part := range read.Contents {
		shown.addResource(part, len(read.Contents) > 1)
	}
	return agent.Result{Content: shown.blocks("(empty)"), Value: readResource{s.Name, in.URI, read.Contents}, Details: details{s.Name, readResourceName}}, nil
}
