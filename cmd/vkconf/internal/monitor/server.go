package monitor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/vkconf/vkconf/scheduler"
	"github.com/vkconf/vkconf/schema"
)

// Server serves an instance's metrics, probes and page. It samples the database
// in the background, so a request never reaches it.
type Server struct {
	// DB is the server's own, so that no batch waits for it. It uses one connection.
	DB     *pgxpool.Pool
	Schema schema.Schema
	// ShowMessages lets the page show rejected records, and texts that may quote messages.
	ShowMessages bool
	Version      string
	Logger       *slog.Logger

	probe  scheduler.Probe
	latest atomic.Pointer[sample]
	// lastRead is the latest sample that did not fail, which the page shows as stale meanwhile.
	lastRead atomic.Pointer[sample]
}

// ParseAddress returns the host:port for an address, in which no host means loopback.
func ParseAddress(address string) (string, error) {
	if !strings.Contains(address, ":") {
		address = ":" + address
	}
	host, port, err := net.SplitHostPort(address)
	if _, badPort := strconv.ParseUint(port, 10, 16); err != nil || badPort != nil {
		return "", errors.New("give a port, as in 8080, or a host and a port, as in 0.0.0.0:8080")
	}
	return net.JoinHostPort(cmp.Or(host, "127.0.0.1"), port), nil
}

// Probe is for the config of the scheduler that the server reports on.
func (s *Server) Probe() *scheduler.Probe { return &s.probe }

// Start serves on a host:port until stop is called, and returns the page's URL.
// It outlives ctx, so that the probes answer while the last batches finish.
func (s *Server) Start(ctx context.Context, address string) (page string, stop func(), _ error) {
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", address)
	if err != nil {
		return "", nil, err
	}
	s.latest.Store(&sample{failure: errors.New("the first reading is under way")})
	server := &http.Server{
		Handler:     s.handler(listener.Addr().(*net.TCPAddr).IP.IsLoopback()),
		ReadTimeout: 10 * time.Second, WriteTimeout: 30 * time.Second, IdleTimeout: 2 * time.Minute, MaxHeaderBytes: 64 << 10,
		ErrorLog: slog.NewLogLogger(s.Logger.Handler(), slog.LevelWarn),
	}
	ctx, cancel := context.WithCancel(context.WithoutCancel(ctx))
	var running sync.WaitGroup
	running.Go(func() { s.keepSampling(ctx) })
	running.Go(func() {
		if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
			s.Logger.Error("the HTTP server has stopped", "error", err)
		}
	})
	return "http://" + listener.Addr().String() + "/", func() {
		cancel()
		_ = server.Close() // it can only fail to close the listener
		running.Wait()
	}, nil
}

func (s *Server) handler(onLoopback bool) http.Handler {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collector{s}, collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	routes := http.NewServeMux()
	routes.HandleFunc("GET /{$}", s.servePage)
	routes.Handle("GET /metrics", promhttp.HandlerFor(registry, promhttp.HandlerOpts{}))
	routes.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "alive") })
	routes.HandleFunc("GET /readyz", s.serveReadiness)

	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Security-Policy", contentPolicy)
		w.Header().Set("X-Content-Type-Options", "nosniff")
		w.Header().Set("Cache-Control", "no-store")
		// Another site could otherwise read the page, by having its own name resolve to loopback.
		if onLoopback && !isLoopback(r.Host) {
			http.Error(w, "this server is on loopback, and answers only to localhost or its address", http.StatusForbidden)
			return
		}
		routes.ServeHTTP(w, r)
	})
}

func isLoopback(hostPort string) bool {
	host := (&url.URL{Host: hostPort}).Hostname()
	return strings.EqualFold(host, "localhost") || net.ParseIP(host).IsLoopback()
}

func (s *Server) serveReadiness(w http.ResponseWriter, _ *http.Request) {
	switch standing, current := s.probe.Standing(), s.current(); {
	case standing.Unready != nil:
		http.Error(w, "not ready: "+oneLine(standing.Unready.Error()), http.StatusServiceUnavailable)
	case standing.Leading && current.failure == nil && current.status.allFail():
		http.Error(w, "not ready: every active microbatch is failing; see vkconf status", http.StatusServiceUnavailable)
	default:
		fmt.Fprintln(w, "ready: "+role(standing))
	}
}

func role(standing scheduler.Standing) string {
	switch {
	case standing.Unready != nil:
		return "not ready"
	case standing.Leading:
		return "leading"
	}
	return "standing by"
}
