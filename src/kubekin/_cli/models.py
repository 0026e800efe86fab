"""`kubekin models`: typed models from CRD files, or from a cluster's schemas."""

import argparse
import re

from kubekin._cli import flags
from kubekin._cli.output import write_text
from kubekin._codegen.modules import user_module
from kubekin._codegen.sources import Source, from_crds, from_documents
from kubekin._errors import KubekinError
from kubekin._yaml.files import read_documents

_GROUP_VERSION = re.compile(r"v1|[a-z0-9][a-z0-9.-]*/[a-z][a-z0-9-]*")


def main(parser: argparse.ArgumentParser, argv: list[str]) -> int:
    origin = parser.add_mutually_exclusive_group(required=True)
    origin.add_argument(
        "api_version", nargs="?", metavar="GROUP/VERSION", help="ask the cluster for these kinds"
    )
    origin.add_argument(
        "-f",
        "--filename",
        action="append",
        metavar="PATH",
        help="a file of CRDs, a folder of them, or - for standard input; repeatable",
    )
    flags.add_cluster_flags(parser)
    options = parser.parse_args(argv)

    if options.filename:
        flags.refuse_cluster_flags(options)
        source = from_crds(read_documents(options.filename))
        if not source.kinds:
            raise KubekinError(
                f"no CustomResourceDefinition is in {', '.join(options.filename)}: give -f a CRD,"
                " or give GROUP/VERSION to ask a cluster"
            )
    else:
        source = _from_cluster(options.api_version, options.kubeconfig, options.context)
    write_text(user_module(source))
    return 0


def _from_cluster(api_version: str, kubeconfig: str | None, context: str | None) -> Source:
    if not _GROUP_VERSION.fullmatch(api_version):
        raise KubekinError(
            f"{api_version!r} is not GROUP/VERSION, such as 'example.com/v1'; a file goes after -f"
        )
    import asyncio

    from kubekin._client.client import Client
    from kubekin._client.config import load_config

    config = load_config(kubeconfig, context)

    async def fetch() -> bytes | None:
        async with Client(config) as client:
            await client.check()
            return await client.openapi(api_version)

    document = asyncio.run(fetch())
    source = from_documents([document] if document else [])
    if not source.kinds:
        raise KubekinError(
            f"{config.server} shows no schemas for {api_version}: see 'kubectl api-versions',"
            " check that you may read /openapi/v3, or give the CRDs with -f"
        )
    return source
