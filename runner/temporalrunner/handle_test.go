package temporalrunner

import (
	"context"
	"log/slog"
	"sync/atomic"
	"testing"

	"go.temporal.io/api/enums/v1"
	"go.temporal.io/api/workflowservice/v1"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/log"
	"google.golang.org/grpc"
	"google.golang.org/grpc/status"

	"github.com/inhaul/inhaul/runner"
)

func TestWaitOutlastsAPollThatMissesItsDeadline(t *testing.T) {
	s := newMemSite(t, sharedServer(t), 1, 0)
	s.serve(s.eu)
	h := s.start(Work{Command: runner.Shell("true")})

	var missed atomic.Bool
	missOnce := func(ctx context.Context, method string, request, reply any, conn *grpc.ClientConn, invoke grpc.UnaryInvoker, opts ...grpc.CallOption) error {
		poll, _ := request.(*workflowservice.GetWorkflowExecutionHistoryRequest)
		if poll.GetHistoryEventFilterType() == enums.HISTORY_EVENT_FILTER_TYPE_CLOSE_EVENT && !missed.Swap(true) {
			return status.FromContextError(context.DeadlineExceeded).Err()
		}
		return invoke(ctx, method, request, reply, conn, opts...)
	}
	c := must(client.DialContext(s.ctx, client.Options{
		HostPort: s.addr, Logger: log.NewStructuredLogger(slog.New(slog.DiscardHandler)),
		ConnectionOptions: client.ConnectionOptions{DialOptions: []grpc.DialOption{grpc.WithChainUnaryInterceptor(missOnce)}},
	}))(t)
	defer c.Close()
	if p, err := Attach(c, h.ID()).Wait(s.ctx); err != nil || p.Succeeded != 1 || !missed.Load() {
		t.Errorf("Wait gave %+v, %v; a poll was missed: %v", p, err, missed.Load())
	}
}
