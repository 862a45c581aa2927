package login

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"time"

	awssdk "github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/aws/retry"
	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/credentials/stscreds"
	"github.com/aws/aws-sdk-go-v2/service/sts"
	"github.com/twmb/franz-go/pkg/sasl/aws"

	"github.com/vkconf/vkconf/internal/fault"
	"github.com/vkconf/vkconf/internal/kafka/conf"
)

// withAWS signs with the credentials of the SDK's default chain, or with those of a role that they may assume.
func withAWS(s conf.Settings) *Login {
	keys := &issued[aws.Auth]{issuer: "the source of AWS credentials"}
	keys.fetch = func(ctx context.Context, _ string) (aws.Auth, time.Duration, error) {
		chain, err := config.LoadDefaultConfig(ctx, config.WithSharedConfigProfile(s[conf.AWSProfile]))
		if err != nil {
			return aws.Auth{}, 0, fmt.Errorf("reading the AWS configuration: %w", err)
		}
		if s[conf.AWSRole] != "" {
			chain.Credentials = assumeRole(chain, s)
		}
		found, err := chain.Credentials.Retrieve(ctx)
		if err != nil {
			return aws.Auth{}, 0, explainAWS(err, s[conf.AWSRole])
		}
		keep := time.Minute
		if found.CanExpire {
			keep = time.Until(found.Expires) * 4 / 5
		}
		return aws.Auth{AccessKey: found.AccessKeyID, SecretKey: found.SecretAccessKey, SessionToken: found.SessionToken, UserAgent: "vkconf"}, keep, nil
	}
	return &Login{
		Mechanism: aws.ManagedStreamingIAM(func(ctx context.Context) (aws.Auth, error) { return keys.get(ctx, "") }),
		user:      "the process's AWS identity", Forget: keys.forget,
		Advice: "check that its IAM policy allows kafka-cluster:Connect",
	}
}

func assumeRole(chain awssdk.Config, s conf.Settings) awssdk.CredentialsProvider {
	chain.Region = cmp.Or(s[conf.AWSSTSRegion], chain.Region, "aws-global")
	return stscreds.NewAssumeRoleProvider(sts.NewFromConfig(chain), s[conf.AWSRole], func(o *stscreds.AssumeRoleOptions) {
		o.RoleSessionName = cmp.Or(s[conf.AWSRoleSession], "vkconf")
		if id := s[conf.AWSExternalID]; id != "" {
			o.ExternalID = &id
		}
	})
}

// explainAWS leaves out the SDK's message, which may quote what a credential process printed.
func explainAWS(err error, role string) error {
	_, unreachable := errors.AsType[net.Error](err)
	_, gaveUp := errors.AsType[*retry.MaxAttemptsError](err)
	const advice = "; try: aws sts get-caller-identity"
	if unreachable || gaveUp {
		return fault.Mark(fault.Transient, errors.New("no AWS credentials are available, and the service that issues them does not answer"+advice))
	}
	if role != "" {
		return errors.New("found no AWS credentials that may assume the role in awsRoleArn" + advice)
	}
	return errors.New("found no usable AWS credentials" + advice)
}
