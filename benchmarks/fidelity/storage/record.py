"""PyPI's `moto` 5.2.7, a stateful stand-in for AWS by Steve Pulec and contributors (Apache-2.0): S3 and the parameter
store.

Each tool is one boto3 call, answered in process, and gives its response as JSON without the transport's
`ResponseMetadata`. An error sets `isError`. World: 4 buckets, 14 objects and 10 parameters.
"""

import os
from datetime import UTC, datetime

import time_machine
from harness import Adapter, Refusal, errand, given, record, tool

BUCKETS = {
    "acme-reports": ["2025/q3.csv", "2025/q4.csv", "2026/january.csv", "2026/february.csv", "readme.txt"],
    "acme-assets": ["css/site.css", "img/logo.svg", "img/banner.svg", "robots.txt"],
    "acme-backups": ["db/monday.sql", "db/tuesday.sql", "db/friday.sql", "config/app.ini", "config/web.ini"],
    "acme-scratch": [],
}
NEW_BUCKETS = ["acme-logs", "acme-exports", "acme-staging", "acme-uploads", "acme-archive"]
FILES = ["notes.txt", "summary.csv", "draft.md", "index.html", "todo.txt", "totals.csv"]
TEXTS = ["region,total", "All systems normal", "Draft for review", "Do not edit", "Exported nightly", "north,120"]
SETTINGS = {"log_level": ["info", "debug", "warn"], "replicas": ["2", "3", "6"], "timeout": ["15", "30", "60"]}
SETTINGS |= {
    "region": ["eu-west-1", "us-east-1"],
    "banner": ["on", "off"],
    "cache_size": ["128", "512"],
    "theme": ["dark", "light"],
}


class Storage(Adapter):
    writes = "create_|put_|copy_|delete_"

    def start(self, scratch, stack):
        os.environ["AWS_EC2_METADATA_DISABLED"] = "true"
        import boto3
        from moto import mock_aws

        self.mock = mock_aws()
        self.mock.start()
        stack.callback(self.mock.stop)
        self.s3, self.ssm = (boto3.client(name, region_name="us-east-1") for name in ("s3", "ssm"))

    def seed(self, e):
        for bucket, keys in BUCKETS.items():
            e("create_bucket", bucket=bucket)
            for key in keys:
                e("put_object", bucket=bucket, key=key, body=self.text(e))
        for bucket, team in zip(BUCKETS, ["finance", "web"]):
            e("put_bucket_tagging", bucket=bucket, tags={"team": team})
        for stage in ("prod", "test"):
            for name in list(SETTINGS)[:5]:
                e("put_parameter", name=f"/shop/{stage}/{name}", value=e.choice(SETTINGS[name]))
        self.seeding = e.calls

    def reset(self):
        # Its objects hold open files and cannot be copied, so the world is made again.
        self.mock.reset()
        with time_machine.travel(datetime(2026, 2, 23, 9, tzinfo=UTC), tick=False) as clock:
            for call in self.seeding:
                clock.shift(1217)
                self.call(call["tool"], call["arguments"])

    def request(self, method, **arguments):
        from botocore.exceptions import ClientError

        try:
            response = method(**given(**arguments))
        except ClientError as error:
            raise Refusal({"Error": error.response["Error"]}) from error
        del response["ResponseMetadata"]
        return response | ({"Body": response["Body"].read().decode()} if "Body" in response else {})

    @tool
    def list_buckets(self):
        """List the buckets."""
        return self.request(self.s3.list_buckets)

    @tool
    def create_bucket(self, bucket: str):
        """Create a bucket."""
        return self.request(self.s3.create_bucket, Bucket=bucket)

    @tool
    def delete_bucket(self, bucket: str):
        """Delete an empty bucket."""
        return self.request(self.s3.delete_bucket, Bucket=bucket)

    @tool
    def put_bucket_tagging(self, bucket: str, tags: dict):
        """Replace a bucket's tags."""
        tagging = {"TagSet": [{"Key": key, "Value": value} for key, value in tags.items()]}
        return self.request(self.s3.put_bucket_tagging, Bucket=bucket, Tagging=tagging)

    @tool
    def get_bucket_tagging(self, bucket: str):
        """Get a bucket's tags."""
        return self.request(self.s3.get_bucket_tagging, Bucket=bucket)

    @tool
    def list_objects(self, bucket: str, prefix: str | None = None):
        """List the objects in a bucket."""
        return self.request(self.s3.list_objects_v2, Bucket=bucket, Prefix=prefix)

    @tool
    def get_object(self, bucket: str, key: str):
        """Get an object with its text."""
        return self.request(self.s3.get_object, Bucket=bucket, Key=key)

    @tool
    def put_object(self, bucket: str, key: str, body: str):
        """Store a text as an object."""
        return self.request(self.s3.put_object, Bucket=bucket, Key=key, Body=body)

    @tool
    def copy_object(self, source_bucket: str, source_key: str, bucket: str, key: str):
        """Copy an object."""
        return self.request(
            self.s3.copy_object, CopySource={"Bucket": source_bucket, "Key": source_key}, Bucket=bucket, Key=key
        )

    @tool
    def delete_object(self, bucket: str, key: str):
        """Delete an object."""
        return self.request(self.s3.delete_object, Bucket=bucket, Key=key)

    @tool
    def get_parameters_by_path(self, path: str):
        """List the parameters directly under a path."""
        return self.request(self.ssm.get_parameters_by_path, Path=path)

    @tool
    def get_parameter(self, name: str):
        """Get a parameter."""
        return self.request(self.ssm.get_parameter, Name=name)

    @tool
    def put_parameter(self, name: str, value: str, overwrite: bool = False):
        """Store a string parameter."""
        return self.request(self.ssm.put_parameter, Name=name, Value=value, Type="String", Overwrite=overwrite)

    @tool
    def delete_parameter(self, name: str):
        """Delete a parameter."""
        return self.request(self.ssm.delete_parameter, Name=name)

    def text(self, e):
        return f"{e.choice(TEXTS)} {e.randint(1, 999)}"

    def find_bucket(self, e):
        return e.choice([b["Name"] for b in e("list_buckets")["Buckets"]] if e.chance(0.4) else list(BUCKETS)[:3])

    @errand(2)
    def upload(self, e):
        place = {"bucket": self.find_bucket(e), "key": e.choice(["", "inbox/", "2026/"]) + e.choice(FILES)}
        e.slip(0.15, "put_object", place | {"body": self.text(e)}, {"bucket": f"{place['bucket']}-old"})
        e("get_object", **place) if e.chance(0.5) else e("list_objects", bucket=place["bucket"])

    @errand(3)
    def tidy(self, e):
        bucket = self.find_bucket(e)
        folders = sorted({key.split("/")[0] + "/" for key in BUCKETS.get(bucket, []) if "/" in key})
        listing = e("list_objects", bucket=bucket, **e.maybe(0.4 * bool(folders), prefix=e.choice(folders or [""])))
        if not listing or not listing.get("Contents"):
            return
        key = e.choice(listing["Contents"])["Key"]
        if e.chance(0.35):
            e.slip(0.25, "get_object", {"bucket": bucket, "key": key}, {"key": e.choice(FILES)})
        target = bucket
        if e.chance(0.5):
            target = e.choice(list(BUCKETS)[:3])
            copy = {
                "source_bucket": bucket,
                "source_key": key,
                "bucket": target,
                "key": f"old/{key.split('/')[-1]}.bak",
            }
            e.slip(0.2, "copy_object", copy, {"source_key": e.choice(FILES)})
        if target == bucket or e.chance(0.4):
            e("delete_object", bucket=bucket, key=key)
        e("list_objects", bucket=target)

    @errand(2.5)
    def keep_buckets(self, e):
        if e.chance(0.4):
            e("create_bucket", bucket=(bucket := e.choice(NEW_BUCKETS)))
        else:
            bucket = self.find_bucket(e)
        if e.chance(0.4):
            e("delete_bucket", bucket=e.choice([bucket, "acme-scratch"]))
            e("list_buckets")
            return
        tags = e.chance(0.4) and e("get_bucket_tagging", bucket=bucket)
        tags = {tag["Key"]: tag["Value"] for tag in tags["TagSet"]} if tags else {}
        e(
            "put_bucket_tagging",
            bucket=bucket,
            tags=tags | {e.choice(["team", "owner"]): e.choice(["data", "web", "ops"])},
        )
        e("get_bucket_tagging", bucket=bucket)

    @errand(4)
    def configure(self, e):
        path, setting = e.choice(["/shop/prod", "/shop/test"]), e.choice(list(SETTINGS))
        name, value = f"{path}/{setting}", e.choice(SETTINGS[setting])
        if e.chance(0.5):
            e("get_parameter", name=name) if e.chance(0.5) else e("get_parameters_by_path", path=path)
        if e.chance(0.25):
            e("delete_parameter", name=name)
        elif e.chance(0.6) or not e("put_parameter", name=name, value=value):
            e("put_parameter", name=name, value=value, overwrite=True)
        e("get_parameter", name=name) if e.chance(0.5) else e("get_parameters_by_path", path=path)


if __name__ == "__main__":
    record(Storage())
