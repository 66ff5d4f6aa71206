package api

import (
	"context"
	"net/http"
	"slices"
	"time"

	"github.com/joinery/joinery/api/internal/spec"
	"github.com/joinery/joinery/enrich"
)

func (s *server) ListTables(w http.ResponseWriter, r *http.Request) {
	list := spec.TableList{Tables: s.relations(r, enrich.KindTable)}
	for _, load := range s.engine.Loads() {
		if s.reaches(s.caller(r), load.Name) {
			list.Loading = append(list.Loading, spec.Load{Name: load.Name, Rows: load.Rows})
		}
	}
	s.answer(w, r, list)
}

func (s *server) ListViews(w http.ResponseWriter, r *http.Request) {
	s.answer(w, r, spec.ViewList{Views: s.relations(r, enrich.KindView)})
}

func (s *server) ListSinks(w http.ResponseWriter, r *http.Request) {
	s.answer(w, r, spec.SinkList{Sinks: s.relations(r, enrich.KindSink)})
}

func (s *server) GetTable(w http.ResponseWriter, r *http.Request, name string) {
	s.describe(w, r, enrich.KindTable, name)
}

func (s *server) GetView(w http.ResponseWriter, r *http.Request, name string) {
	s.describe(w, r, enrich.KindView, name)
}

func (s *server) GetSink(w http.ResponseWriter, r *http.Request, name string) {
	s.describe(w, r, enrich.KindSink, name)
}

func (s *server) RefreshTable(w http.ResponseWriter, r *http.Request, name string, params spec.RefreshTableParams) {
	s.act(w, r, refreshQuery, func() (any, error) {
		seq, err := runUntil(s.posts, r, func(ctx context.Context) (uint64, error) { return s.engine.Refresh(ctx, name, params.Force) })
		return spec.RefreshReply{Seq: seq}, err
	})
}

func (s *server) SkipChange(w http.ResponseWriter, r *http.Request, name string) {
	s.act(w, r, noQuery, func() (any, error) {
		skipped, err := s.engine.Skip(r.Context(), name)
		return spec.SkipReply{Seq: skipped.Seq, Index: skipped.Index, Detail: skipped.Detail}, err
	})
}

func (s *server) ResyncSink(w http.ResponseWriter, r *http.Request, name string, params spec.ResyncSinkParams) {
	s.act(w, r, resyncQuery, func() (any, error) {
		sent, err := runUntil(s.scripts, r, func(ctx context.Context) (enrich.Resynced, error) { return s.engine.Resync(ctx, name, params.Force) })
		return spec.ResyncReply{Seq: sent.Seq, Rows: sent.Rows, Complete: sent.Complete, Detail: sent.Detail}, err
	})
}

func (s *server) describe(w http.ResponseWriter, r *http.Request, kind enrich.Kind, name string) {
	info, err := s.engine.Info(kind, name)
	if err != nil {
		s.fail(w, r, err)
		return
	}
	s.answer(w, r, s.relationFor(s.caller(r), info))
}

// answer replies to a read that takes no parameters.
func (s *server) answer(w http.ResponseWriter, r *http.Request, model any) {
	s.act(w, r, noQuery, func() (any, error) { return model, nil })
}

// act checks a request's query, runs its action, and replies with the result as JSON.
func (s *server) act(w http.ResponseWriter, r *http.Request, allowed query, action func() (any, error)) {
	if err := allowed.check(r); err != nil {
		s.fail(w, r, err)
	} else if model, err := action(); err != nil {
		s.fail(w, r, err)
	} else {
		s.replyValue(w, http.StatusOK, jsonType, model)
	}
}

func (s *server) relations(r *http.Request, kind enrich.Kind) []spec.Relation {
	relations, caller := []spec.Relation{}, s.caller(r)
	for _, info := range s.engine.List(kind) {
		if s.reaches(caller, info.Name) {
			relations = append(relations, s.relationFor(caller, info))
		}
	}
	return relations
}

func (s *server) relationFor(caller *grant, info enrich.Info) spec.Relation {
	relation := spec.Relation{
		Name:        info.Name,
		Kind:        spec.RelationKind(info.Kind),
		Connector:   info.Connector,
		Columns:     make([]spec.Column, len(info.Schema.Columns)),
		AppendOnly:  info.AppendOnly,
		UpdatedBy:   caller.censorInfo(info).UpdatedBy,
		Refreshable: info.Refreshable,
		Inputs:      slices.DeleteFunc(append([]string{}, info.Inputs...), func(input string) bool { return !s.reaches(caller, input) }),
		Status:      statusOf(info.Status),
	}
	for i, column := range info.Schema.Columns {
		relation.Columns[i] = spec.Column{Name: column.Name, Type: column.Type.String()}
	}
	if info.Schema.Keyed() {
		relation.Key = make([]string, len(info.Schema.Key))
		for i, column := range info.Schema.Key {
			relation.Key[i] = info.Schema.Columns[column].Name
		}
	}
	return relation
}

func statusOf(from enrich.Status) spec.Status {
	status := spec.Status{
		Seq:             from.Seq,
		Changes:         from.Changes,
		Rows:            from.Rows,
		StateBytes:      from.StateBytes,
		HistoryBytes:    from.HistoryBytes,
		FailedRows:      from.FailedRows,
		LateRows:        from.LateRows,
		FutureRows:      from.FutureRows,
		LookupHits:      from.LookupHits,
		LookupMisses:    from.LookupMisses,
		Tier:            from.Tier,
		Tiers:           from.Tiers,
		Gone:            from.Gone,
		Refreshes:       from.Refreshes,
		RefreshFailures: from.RefreshFailures,
		Scanning:        from.Scanning,
		ScannedRows:     from.ScannedRows,
		Lag:             from.Lag,
		Stuck:           from.Stuck,
		LastError:       from.LastError,
	}
	if !from.RefreshedAt.IsZero() {
		status.RefreshedAt = from.RefreshedAt.UTC()
		status.AgeSeconds = max(time.Since(from.RefreshedAt).Round(time.Millisecond), time.Millisecond).Seconds()
	}
	return status
}
