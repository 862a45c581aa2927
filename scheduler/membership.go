package scheduler

import (
	"context"
	"slices"

	"github.com/vkconf/vkconf/source"
)

// membership is a microbatch's place in its group under scale-out. It outlasts
// an attempt that is only planned anew, which the other instances need not notice.
type membership struct {
	member         *source.Member
	releaseCluster func()
	// cluster, group and subscribed say what was joined.
	cluster, group string
	subscribed     []source.Partition

	assignment []source.Partition
	revoked    <-chan struct{}
}

// joinGroup narrows the attempt to the partitions that the group assigns to this instance.
func (a *attempt) joinGroup(ctx context.Context) error {
	m, p, all := a.microbatch, a.pipeline, a.keys()
	if !p.ScaleOut || !slices.ContainsFunc(a.partitions, (*partition).isUnfinished) {
		m.leaveGroup(ctx)
		return nil
	}

	// A copy of the database has the same default group, so the installation is added
	// to that. A group that someone named is used as it is, and refuses a copy's members.
	group, installation := p.Group, a.db.snapshot.Load().Installation
	if group == p.DefaultGroup {
		group += "-" + installation
	}
	if key := clusterKey(p.Input); m.membership == nil || m.membership.cluster != key || m.membership.group != group {
		m.leaveGroup(ctx)
		cluster, release, err := a.in.clusters.use(p.Input)
		if err != nil {
			return err
		}
		m.membership = &membership{member: cluster.Member(group, "vkconf-"+p.Identity+"-"+installation), releaseCluster: release, cluster: key, group: group}
	}

	joined, together := m.membership, a.hasOneWriter()
	if !slices.Equal(joined.subscribed, all) || joined.member.Together != together || joined.isRevoked() {
		var err error
		joined.member.Together = together
		if joined.assignment, joined.revoked, err = joined.member.Join(a.stop, all); err != nil {
			return kafkaError{err}
		}
		joined.subscribed = all
		a.status.forgetStored()
		return errReplan // the former owners have moved the offsets meanwhile
	}
	for _, partition := range a.partitions {
		key := partition.key
		if together { // even if the group's leader has not yet seen the edit that asks for it
			key = all[0]
		}
		partition.elsewhere = !slices.Contains(joined.assignment, key)
	}
	return nil
}

// revocation is closed when the instance must join again. It is nil outside a group.
func (m *membership) revocation() <-chan struct{} {
	if m == nil {
		return nil
	}
	return m.revoked
}

func (m *membership) isRevoked() bool {
	select {
	case <-m.revocation():
		return true
	default:
		return false
	}
}

func (m *microbatch) leaveGroup(ctx context.Context) {
	if m.membership == nil {
		return
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), groupTimeout)
	defer cancel()
	m.membership.member.Leave(ctx)
	m.membership.releaseCluster()
	m.membership = nil
}
