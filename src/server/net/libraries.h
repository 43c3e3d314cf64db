// The imported functions of libmicrohttpd and libcurl. Each library is loaded on first use.
#pragma once

#include <curl/curl.h>
#include <microhttpd.h>

#include "base/shared_library.h"

namespace catamount::server {

struct MicroHttpd {
  SharedLibrary library{{"libmicrohttpd.so.12"}, "serving needs the package libmicrohttpd12"};
  CATAMOUNT_IMPORT(MHD_, add_response_header);
  CATAMOUNT_IMPORT(MHD_, create_response_from_buffer);
  CATAMOUNT_IMPORT(MHD_, destroy_response);
  CATAMOUNT_IMPORT(MHD_, get_connection_info);
  CATAMOUNT_IMPORT(MHD_, get_connection_values);
  CATAMOUNT_IMPORT(MHD_, get_daemon_info);
  CATAMOUNT_IMPORT(MHD_, get_reason_phrase_for);
  CATAMOUNT_IMPORT(MHD_, get_timeout);
  CATAMOUNT_IMPORT(MHD_, queue_response);
  CATAMOUNT_IMPORT(MHD_, quiesce_daemon);
  CATAMOUNT_IMPORT(MHD_, resume_connection);
  CATAMOUNT_IMPORT(MHD_, run);
  CATAMOUNT_IMPORT(MHD_, start_daemon);
  CATAMOUNT_IMPORT(MHD_, stop_daemon);
  CATAMOUNT_IMPORT(MHD_, suspend_connection);
};

struct CurlLibrary {
  SharedLibrary library{{"libcurl.so.4"}, "calling a server needs the package libcurl4"};
  CATAMOUNT_IMPORT(curl_, easy_cleanup);
  CATAMOUNT_IMPORT(curl_, easy_getinfo);
  CATAMOUNT_IMPORT(curl_, easy_init);
  CATAMOUNT_IMPORT(curl_, easy_perform);
  CATAMOUNT_IMPORT(curl_, easy_setopt);
  CATAMOUNT_IMPORT(curl_, easy_strerror);
  CATAMOUNT_IMPORT(curl_, global_init);
  CATAMOUNT_IMPORT(curl_, mime_addpart);
  CATAMOUNT_IMPORT(curl_, mime_data);
  CATAMOUNT_IMPORT(curl_, mime_filename);
  CATAMOUNT_IMPORT(curl_, mime_free);
  CATAMOUNT_IMPORT(curl_, mime_init);
  CATAMOUNT_IMPORT(curl_, mime_name);
  CATAMOUNT_IMPORT(curl_, multi_add_handle);
  CATAMOUNT_IMPORT(curl_, multi_cleanup);
  CATAMOUNT_IMPORT(curl_, multi_info_read);
  CATAMOUNT_IMPORT(curl_, multi_init);
  CATAMOUNT_IMPORT(curl_, multi_perform);
  CATAMOUNT_IMPORT(curl_, multi_poll);
  CATAMOUNT_IMPORT(curl_, multi_remove_handle);
  CATAMOUNT_IMPORT(curl_, multi_setopt);
  CATAMOUNT_IMPORT(curl_, slist_append);
  CATAMOUNT_IMPORT(curl_, slist_free_all);
  CATAMOUNT_IMPORT(curl_, free);
  CATAMOUNT_IMPORT(curl_, url);
  CATAMOUNT_IMPORT(curl_, url_cleanup);
  CATAMOUNT_IMPORT(curl_, url_get);
  CATAMOUNT_IMPORT(curl_, url_set);
  CURLcode started = global_init(CURL_GLOBAL_DEFAULT);
};

inline const MicroHttpd& GetMhd() {
  static const MicroHttpd functions;
  return functions;
}

inline const CurlLibrary& GetCurl() {
  static const CurlLibrary functions;
  return functions;
}

}  // namespace catamount::server
