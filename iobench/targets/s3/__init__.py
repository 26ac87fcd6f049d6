"""The control plane of S3, on boto3. No object's bytes pass through it."""
