package api

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"io"
	"mime"
	"mime/multipart"
	"net/http"
	"slices"
	"strings"

	"github.com/joinery/joinery/api/internal/spec"
	"github.com/joinery/joinery/enrich"
	"github.com/joinery/joinery/internal/codec"
	"github.com/joinery/joinery/internal/problem"
)

const (
	defaultScriptName = "apply.sql"
	maxScriptFiles    = 1000
	maxScriptName     = 255 // bytes
	maxOtherProblems  = 100
)

var errApplyOnReplica = problem.New(problem.Unsupported, "this server is one of several replicas, and the others would not hear of this apply; "+
	"change their --sql file and restart them; see docs/scaling.md")

func (s *server) ApplyScripts(w http.ResponseWriter, r *http.Request, params spec.ApplyScriptsParams) {
	s.failIf(w, r, s.apply(w, r, params))
}

func (s *server) apply(w http.ResponseWriter, r *http.Request, params spec.ApplyScriptsParams) error {
	if s.config.Replica {
		return errApplyOnReplica
	}
	scripts, err := s.readScripts(w, r, params)
	if err != nil {
		return err
	}
	reply, r := s.replyWithRows(w, r)
	defer reply.free()
	preview, err := runUntil(s.scripts, r, func(ctx context.Context) (enrich.Preview, error) {
		if !params.DryRun {
			return s.engine.Apply(ctx, scripts...)
		}
		checked := s.engine.Check(ctx, scripts...)
		return checked, ctx.Err()
	})
	if err != nil {
		return err
	}
	if problems := preview.Problems; len(problems) > 0 {
		var others []spec.ScriptProblem
		for _, p := range problems[1:min(len(problems), 1+maxOtherProblems)] {
			others = append(others, spec.ScriptProblem{Detail: p.Detail, File: p.File, Line: p.Line, Column: p.Column})
		}
		s.fail(w, r, problems[0], others...)
		return nil
	}
	text := appendList(appendArray([]byte(`{"plan":`), preview.Effects, appendEffect), "results", preview.Results, reply.appendResult)
	if params.DryRun {
		text = append(text, `,"dry_run":true`...)
	} else {
		for _, effect := range preview.Effects {
			s.logger.Info("applied over HTTP", string(effect.Kind), effect.Name, "change", effect.Change)
		}
	}
	reply.finish(append(text, "}\n"...))
	return nil
}

// readScripts names each script as a start does its --sql files, so that either sees what the other has done.
func (s *server) readScripts(w http.ResponseWriter, r *http.Request, params spec.ApplyScriptsParams) (scripts []enrich.Script, _ error) {
	if err := applyQuery.check(r); err != nil {
		return nil, err
	}
	body, err := s.readBody(w, r, s.limits.scriptBytes)
	if err != nil {
		return nil, err
	}
	defer s.uploads.free(body)
	var sent spec.Scripts
	if media, parameters, _ := mime.ParseMediaType(r.Header.Get("Content-Type")); media == "multipart/form-data" {
		sent.Files, err = filesInForm(multipart.NewReader(bytes.NewReader(body.bytes), parameters["boundary"]))
	} else {
		sent, err = scriptsIn(body.bytes)
	}
	switch {
	case err != nil:
		return nil, err
	case len(sent.Files) > maxScriptFiles:
		return nil, problem.New(problem.TooLarge, "an apply may have at most %d files; join some of them", maxScriptFiles)
	case len(sent.Files) > 0 && params.Name+sent.SQL != "":
		return nil, problem.New(problem.BadRequest, "these files have their own names and SQL; leave out the parameter name and the member sql")
	case len(sent.Files) == 0 && strings.TrimSpace(sent.SQL) == "":
		return nil, problem.New(problem.BadRequest, "there is no script; send SQL as the body, or files as curl -F file=@shop.sql does")
	case len(sent.Files) == 0:
		sent.Files = []spec.ScriptFile{{Name: cmp.Or(params.Name, defaultScriptName), SQL: sent.SQL}}
	}
	for _, file := range sent.Files {
		name := file.Name[strings.LastIndexByte(file.Name, '/')+1:]
		if name == "" || len(name) > maxScriptName || strings.ContainsRune(name, 0) {
			return nil, badValue("name", "each script needs a file name of 1 to %d bytes, such as shop.sql", maxScriptName)
		}
		if slices.ContainsFunc(scripts, func(other enrich.Script) bool { return other.Name == name }) {
			return nil, badValue("name", "two files are named %s, by which the data folder knows a script; rename one of them", codec.Quote(name))
		}
		scripts = append(scripts, enrich.Script{SQL: file.SQL, Name: name, ForceRebuild: params.ForceRebuild})
	}
	return scripts, nil
}

func scriptsIn(body []byte) (sent spec.Scripts, _ error) {
	text, err := scriptText(body)
	if err != nil || !isJSON(text) {
		return spec.Scripts{SQL: string(text)}, err
	}
	if err := decodeStrictly(text, &sent); err != nil {
		return sent, problem.New(problem.BadRequest, `the body must be SQL, or JSON of the form {"files": [{"name": "shop.sql", "sql": "…"}]}: %v`, err)
	}
	return sent, nil
}

// filesInForm stops once it has more files than an apply may.
func filesInForm(form *multipart.Reader) (files []spec.ScriptFile, _ error) {
	for len(files) <= maxScriptFiles {
		part, err := form.NextPart()
		if errors.Is(err, io.EOF) && errors.Unwrap(err) == nil { // a form that is cut short gives a wrapped one
			break
		}
		var content []byte
		if err == nil {
			content, err = io.ReadAll(part)
		}
		if err != nil {
			return nil, problem.New(problem.BadRequest, "the form cannot be read (%v); send files as curl -F file=@shop.sql does", err)
		}
		if content, err = scriptText(content); err != nil {
			return nil, err
		}
		files = append(files, spec.ScriptFile{Name: part.FileName(), SQL: string(content)})
	}
	return files, nil
}
