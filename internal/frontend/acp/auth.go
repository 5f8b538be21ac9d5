package acp

import (
	"context"
	"encoding/json"

	"github.com/pi-dsh/pi-dsh/internal/leaf/jsonrpc"
)

// LoginFlag, added to the command line that an editor starts pi-dsh with, runs the sign-in in its place.
const LoginFlag = "--login"

const chatGPTMethod = "chatgpt"

// Accounts signs the user in and out for an editor.
type Accounts interface {
	// LoginWithChatGPT opens a browser and waits for the user.
	LoginWithChatGPT(context.Context) error
	// Logout removes the saved credentials that a new session would use.
	Logout(context.Context) error
}

type authMethod struct {
	ID          string   `json:"id,omitempty"`       // 1
	MethodID    string   `json:"methodId,omitempty"` // 2
	Type        string   `json:"type,omitempty"`
	Name        string   `json:"name"`
	Description string   `json:"description"`
	Args        []string `json:"args,omitempty"`
}

// authCapabilities are the client's. Terminal is a boolean in version 1 and an object in version 2.
type authCapabilities struct {
	Terminal json.RawMessage `json:"terminal"`
}

func authMethods(can authCapabilities, v2 bool) []authMethod {
	methods := []authMethod{{ID: chatGPTMethod, Name: "Continue with ChatGPT", Description: "Use your ChatGPT plan. Opens a browser."}}
	if v2 {
		methods[0].Type = "agent"
	}
	if terminal := string(can.Terminal); terminal != "" && terminal != "false" && terminal != "null" {
		methods = append(methods, authMethod{
			ID: "terminal", Type: "terminal", Args: []string{LoginFlag},
			Name: "Sign in to any provider", Description: "An API key, an account, or Azure, Bedrock or Vertex credentials.",
		})
	}
	if v2 {
		for i := range methods {
			methods[i].MethodID, methods[i].ID = methods[i].ID, ""
		}
	}
	return methods
}

func (srv *server) login(ctx context.Context, req *jsonrpc.Request) (any, error) {
	var params struct {
		MethodID string `json:"methodId"`
	}
	if err := req.Bind(&params); err != nil {
		return nil, err
	}
	if params.MethodID != chatGPTMethod {
		return nil, invalid("%q is not a method that pi-dsh runs itself; %q is", params.MethodID, chatGPTMethod)
	}
	req.Release()
	err := srv.accounts.LoginWithChatGPT(ctx)
	if err != nil && ctx.Err() == nil {
		err = jsonrpc.Errorf(codeAuthRequired, "%v", err)
	}
	return empty{}, err
}
